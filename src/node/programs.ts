import { Readable } from "node:stream";
import type { Bundle } from "../bundle/bundle";
import { Meter } from "../oci/meter";
import { isText, type ManagedFile, type ProgramFile } from "../render/files";
import { lines, type Script, sh } from "../render/shell";
import type { Connection } from "../ssh/connection";
import { DIGEST_FUNCTIONS } from "./digests";
import { STORE } from "./places";
import type { Progress } from "./progress";
import { placeFile } from "./records";
import type { Duty } from "./stamp";
import type { Survey } from "./survey";

/** Opens the bundle, which happens only when bytes are missing. */
export type OpenBundle = () => Promise<Bundle>;

/** The registry and the runtime have a store each, as one machine can lose either and keep the other. */
export function storeOf(duty: Duty): string {
  return `${STORE}/${duty}`;
}

export function storedPath(duty: Duty, digest: string): string {
  return `${storeOf(duty)}/${digest.replace("sha256:", "")}`;
}

export function programsIn(files: ManagedFile[]): ProgramFile[] {
  return files.filter((file): file is ProgramFile => !isText(file));
}

export function unstaged(duty: Duty, files: ManagedFile[], survey: Survey): ProgramFile[] {
  return programsIn(files).filter(({ digest }) => survey.files.get(storedPath(duty, digest))?.digest !== digest);
}

/** Sends programs to the host's store, where they disturb nothing, and checks each one there. */
export async function stagePrograms(
  connection: Connection,
  duty: Duty,
  programs: ProgramFile[],
  openBundle: OpenBundle,
  progress: Progress,
): Promise<void> {
  const distinct = [...new Map(programs.map((program) => [program.digest, program])).values()];
  if (distinct.length === 0) return;
  const bundle = await openBundle();
  const meter = new Meter((text) => progress.status(`sending programs: ${text}`));
  for (const { digest } of distinct) meter.expect((await bundle.sizeOf(digest)) ?? 0);
  for (const { path, digest } of distinct) {
    progress.signal.throwIfAborted();
    const input = Readable.from(meter.count(await bundle.open(digest)), { highWaterMark: 1 });
    const stored = storedPath(duty, digest);
    const script = sh`${DIGEST_FUNCTIONS}
mkdir -p ${storeOf(duty)}
incoming=${`${storeOf(duty)}/.incoming`}.$$
trap 'rm -f "$incoming"' EXIT
sum=$(tee "$incoming" | sha256sum)
[ "sha256:\${sum%% *}" = ${digest} ] && [ "$(stat -c %s "$incoming")" = ${(await bundle.sizeOf(digest)) ?? 0} ] ||
  { echo "the copy on the host is incomplete" >&2; exit 1; }
chmod 700 "$incoming"
sync "$incoming"
mv -f "$incoming" ${stored}
remember ${stored} ${digest}`;
    await connection.run(`receive ${path}`, script, { input });
  }
}

/** Needs `DIGEST_FUNCTIONS` before it. */
export function installProgram(duty: Duty, { path, digest, mode }: ProgramFile): Script {
  const stored = storedPath(duty, digest);
  return lines(
    sh`[ "$(digest_of ${stored})" = ${digest} ] || { echo "the staged copy of" ${path} "is missing or damaged" >&2; exit 1; }`,
    placeFile(path, mode, "root", sh`cat ${stored}`),
    sh`remember ${path} ${digest}`,
  );
}

export function pruneStore(duty: Duty, keep: ManagedFile[]): Script {
  const kept = ` ${programsIn(keep)
    .map(({ digest }) => storedPath(duty, digest))
    .join(" ")} `;
  return sh`for file in ${storeOf(duty)}/*; do case ${kept} in *" $file "*) ;; *) rm -f "$file" ;; esac; done`;
}
