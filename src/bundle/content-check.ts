import { posix } from "node:path";
import { Failure, failIfAny, inParallel, parseReference, valueAt } from "../base";
import type { LockedImage } from "../images/lock";
import type { Source } from "../oci/content";
import type { Executable } from "../oci/executable";
import { configOf } from "../oci/platforms";
import { type File, RootFs } from "../oci/root-fs";
import { CORE_ROLES } from "../spec/names";

const CHECKS_AT_ONCE = 2;
const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/** Linux's limit for scripts whose interpreter is another script. */
const MAX_INTERPRETERS = 4;

export interface CheckedImage extends Pick<LockedImage, "source" | "role"> {
  platforms: Pick<LockedImage["platforms"][number], "architecture" | "digest">[];
}

/** What kubeadm's pods run. The other images run their own entrypoint. */
function commandOf(role: CheckedImage["role"]): string | undefined {
  if (role === "kube-proxy") return "/usr/local/bin/kube-proxy";
  return role === "etcd" || role.startsWith("kube-") ? role : undefined;
}

/** Which known program this is, by its Go package, whatever its file is called. */
function identityOf({ goPath = "" }: Executable): string | undefined {
  if (/^go\.etcd\.io\/etcd(\/server)?(\/v3)?$/.test(goPath)) return "etcd";
  if (goPath === "github.com/coredns/coredns") return "coredns";
  return /^k8s\.io\/(?:kubernetes\/cmd\/|.*\/(?=go-runner$))([\w-]+)$/.exec(goPath)?.[1];
}

async function runFault(
  fs: RootFs,
  path: string,
  file: File,
  architecture: string,
  depth: number = 0,
): Promise<string | undefined> {
  if ((file.mode & 0o111) === 0) return `${path} is not executable`;
  const { architecture: built, needs, isScript } = await fs.inspect(file);
  if (!built && !isScript) return `${path} is neither a Linux binary nor a script`;
  const narrower = { amd64: "386", arm64: "arm" }[architecture];
  if (built && built !== architecture && built !== narrower) return `${path} is built for ${built}`;
  if (needs === undefined) return undefined;
  const next = fs.file(needs);
  if (!next)
    return `${path} needs the ${isScript ? "interpreter" : "loader"} ${JSON.stringify(needs)}, which the image lacks`;
  return isScript && depth < MAX_INTERPRETERS ? runFault(fs, needs, next, architecture, depth + 1) : undefined;
}

function identityFault({ role, source }: CheckedImage, path: string, executable: Executable): string | undefined {
  const identity = identityOf(executable);
  if (role === "extra") return undefined;
  if (identity && identity !== role) return `${path} is really ${identity}`;
  const tagged = /^v\d+\.\d+\.\d+/.exec(parseReference(source).tag ?? "")?.[0];
  const { versions } = executable;
  if (!role.startsWith("kube-") || !tagged || versions.length === 0) return undefined;
  const agrees = versions.some((version) => /^v\d+\.\d+\.\d+/.exec(version)?.[0] === tagged);
  return agrees ? undefined : `${path} reports ${versions.join(" or ")}, and the tag says ${tagged}`;
}

async function faultOf(
  source: Source,
  image: CheckedImage,
  platform: CheckedImage["platforms"][number],
): Promise<string | undefined> {
  const manifest = await source.manifest(platform.digest);
  const config = valueAt(await configOf(source, manifest), ["config"]);
  const list = (key: string): string[] => [valueAt(config, [key]) ?? []].flat().map(String);
  const command = commandOf(image.role) ?? [...list("Entrypoint"), ...list("Cmd")][0];
  if (!command) return image.role === "extra" ? undefined : "it has no entrypoint";

  const stated = list("Env").findLast((each) => each.startsWith("PATH="));
  const folders = (stated?.slice(5) ?? DEFAULT_PATH).split(":");
  const within = (...parts: string[]): string => posix.resolve("/", ...list("WorkingDir"), ...parts);
  const places = (name: string): string[] =>
    name.includes("/") ? [within(name)] : folders.map((folder) => within(folder, name));
  const fs = await RootFs.read(source, manifest.document.layers ?? [], command);
  const present = places(command).flatMap((path) => {
    const file = fs.file(path);
    return file ? [{ path, file }] : [];
  });
  const found = present.find(({ file }) => file.mode & 0o111) ?? present[0];
  if (!found) {
    const other = CORE_ROLES.find((role) => [`/${role}`, ...places(role)].some((path) => fs.file(path)));
    return `it has no ${command}${other && other !== image.role ? `; it holds ${other}` : ""}`;
  }
  const { path, file } = found;
  return (await runFault(fs, path, file, platform.architecture)) ?? identityFault(image, path, await fs.inspect(file));
}

/** Reads each image's layers, and reports the images whose pod could not start or would run something else. */
export async function checkContent<T extends CheckedImage>(
  images: T[],
  sourceOf: (image: T) => Source,
  place: string,
): Promise<Map<CheckedImage, Failure>> {
  const faults = new Map<CheckedImage, Failure>();
  const builds = images.flatMap((image) => image.platforms.map((platform) => ({ image, platform })));
  await inParallel(builds, CHECKS_AT_ONCE, async ({ image, platform }) => {
    const fault = await faultOf(sourceOf(image), image, platform).catch((error: unknown) => {
      // An extra image may be anything, and its pod may bring a command of its own.
      if (image.role === "extra" && error instanceof Failure) return `${error.what} (${error.reason})`;
      throw error;
    });
    if (!fault) return;
    const what = `${image.source} ${place} ${image.role === "extra" ? "may not start" : `cannot run as ${image.role}`}`;
    const fix =
      image.role === "extra"
        ? undefined
        : `correct the image at its source, then run \`airlock bundle create --update ${image.source}\``;
    faults.set(image, new Failure(what, `for linux/${platform.architecture}, ${fault}`, fix));
  });
  return faults;
}

/** Fails if one of Kubernetes' own images could not start. Extra images are not checked. */
export async function requireRunnable<T extends CheckedImage>(
  images: T[],
  sourceOf: (image: T) => Source,
  place: string,
): Promise<void> {
  const core = images.filter(({ role }) => role !== "extra");
  failIfAny([...(await checkContent(core, sourceOf, place)).values()]);
}
