import { onFailure, sh } from "../base";
import type { HostProblem } from "../host/checks/check";
import { isBuilt, type SeenHost, type Site, type SiteVolume } from "../host/checks/site";
import { ReviewerConnection } from "../host/reviewer/connection";
import { KIND_OF_PATH } from "../host/reviewer/queries";
import type { Host } from "../ssh/host";
import type { Shell } from "../ssh/shell";

const KINDS = { Directory: "folder", File: "file", Socket: "socket" };
/** Airlock, kubeadm or the runtime makes these on a new machine. */
const MADE_LATER =
  /^\/(etc\/(airlock|kubernetes\/(pki|manifests|[\w-]+\.conf)|containerd|cni)|var\/lib\/(etcd|kubelet)|(var\/)?run\/(containerd|crio))(\/|$)|^\/etc\/kubernetes\/?$/;

/** `found` is `folder`, `file`, `socket`, `other`, `missing`, or `orphan` where its folder is missing too. */
export function volumeFault({ hostPath, pathType, readOnly }: SiteVolume, found: string): string | undefined {
  if (found === "missing" || found === "orphan") {
    // With no type, the runtime makes an empty folder, which is of use only to write into.
    const isMade =
      pathType === "DirectoryOrCreate" ||
      (pathType === "FileOrCreate" && found === "missing") ||
      (!pathType && !readOnly);
    return isMade ? undefined : `${hostPath} does not exist`;
  }
  const wanted = pathType && KINDS[pathType.replace("OrCreate", "") as keyof typeof KINDS];
  return wanted && wanted !== found ? `${hostPath} is not a ${wanted}` : undefined;
}

/** Checked in advance, because the kubelet stops the old static pod before it finds that the new one cannot start. */
export async function checkVolumes(
  { volumes = [] }: Site,
  all: SeenHost[],
  connect: (host: Host) => Shell,
): Promise<HostProblem[]> {
  const check = async (seen: SeenHost): Promise<HostProblem[]> => {
    const isProvided = (hostPath: string): boolean | undefined =>
      seen.provided?.paths.some((path) => `${path}/`.startsWith(hostPath.replace(/\/*$/, "/")));
    const needed = volumes.filter(
      ({ hostPath }) => !isProvided(hostPath) && (isBuilt(seen) || !MADE_LATER.test(hostPath)),
    );
    if (seen.role !== "control-plane" || needed.length === 0) return [];
    const connection = connect(seen.host);
    const script = sh`for path in ${needed.map(({ hostPath }) => hostPath)}; do ${KIND_OF_PATH}; done`;
    const answer = await (connection instanceof ReviewerConnection
      ? connection.ask("volumes")
      : connection.attempt(script).then(({ stdout }) => stdout)
    ).catch(onFailure(() => undefined));
    const kinds = new Map([...(answer ?? "").matchAll(/^(\w+) (.*)$/gm)].map(([, found, path]) => [path, found]));
    return needed.flatMap((volume) => {
      const found = kinds.get(volume.hostPath);
      const fault = found && volumeFault(volume, found);
      const fix = "put it on every control plane with os.files, or correct hostPath or pathType";
      const cause = `${fault}, and ${volume.key} mounts it as ${volume.name}`;
      return fault ? { node: seen.host.name, check: "volumes", stops: "always", cause, fix } : [];
    });
  };
  return (await Promise.all(all.map(check))).flat();
}
