import { hexOf, lines, type Script, sh } from "../../base";
import type { Bundle } from "../../bundle/bundle";
import { type BinaryFile, isText, type ManagedFile } from "../../files/managed";
import { STORE } from "../../files/places";
import { placeFile } from "../records";
import type { HostRole } from "../stamp";
import type { Survey } from "../survey/survey";

/** Opens the bundle, which happens only when bytes are missing. */
export type OpenBundle = () => Promise<Bundle>;

/** The registry and the runtime have a store each, as one machine can lose either and keep the other. */
export function storeOf(hostRole: HostRole): string {
  return `${STORE}/${hostRole}`;
}

export function storedPath(hostRole: HostRole, digest: string): string {
  return `${storeOf(hostRole)}/${hexOf(digest)}`;
}

/** The path prefix of unfinished copies. */
export function incomingIn(hostRole: HostRole): string {
  return `${storeOf(hostRole)}/.incoming`;
}

export function binariesIn(files: ManagedFile[]): BinaryFile[] {
  return files.filter((file): file is BinaryFile => !isText(file));
}

export function unstaged(hostRole: HostRole, files: ManagedFile[], survey: Survey): BinaryFile[] {
  return binariesIn(files).filter(({ digest }) => survey.files.get(storedPath(hostRole, digest))?.digest !== digest);
}

/** Needs `DIGEST_FUNCTIONS` before it. */
export function installBinary(hostRole: HostRole, { path, digest, mode }: BinaryFile): Script {
  const stored = storedPath(hostRole, digest);
  return lines(
    sh`[ "$(digest_of ${stored})" = ${digest} ] || { echo "the staged copy of" ${path} "is missing or damaged" >&2; exit 1; }`,
    placeFile(path, mode, "root", sh`cat ${stored}`),
    sh`remember ${path} ${digest}`,
  );
}

export function pruneStore(hostRole: HostRole, keep: ManagedFile[]): Script {
  const kept = ` ${binariesIn(keep)
    .map(({ digest }) => storedPath(hostRole, digest))
    .join(" ")} `;
  return sh`for file in ${storeOf(hostRole)}/* ${incomingIn(hostRole)}*; do case ${kept} in *" $file "*) ;; *) rm -f "$file" ;; esac; done`;
}
