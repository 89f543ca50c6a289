import { Failure, hasUnknown, type Tree } from "../../base";
import { collectsImages } from "../../images/preload";
import { RUNTIMES } from "../../runtime/drivers";
import type { PreparedMachine } from "./members";

export const mayCollect = (kubelet: Tree): boolean => !hasUnknown(kubelet) && collectsImages(kubelet);

/** For machines whose kubelets may delete images. */
export function pinWarnings(machines: PreparedMachine[]): string[] {
  const unpinned = machines.filter(
    ({ runtime }) => !hasUnknown(runtime) && !RUNTIMES[runtime.kind].images.honoursPins(runtime.version),
  );
  const { kind, version } = unpinned[0]?.runtime ?? {};
  if (!kind) return [];
  const { message } = new Failure(
    `${RUNTIMES[kind].name}${RUNTIMES[kind].images.pins ? ` ${version}` : ""} does not honour pins, on ${unpinned.map(({ host }) => host.name).join(", ")}`,
    "when a disk fills, the kubelet may delete the images that Airlock has put there",
    "use CRI-O, or containerd 1.6.22, 1.7.3 or later",
  );
  return [message];
}
