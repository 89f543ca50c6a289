import { fieldOf, isUnknown } from "../base";
import type { Path } from "./problems";
import type { MirrorSpec } from "./schema/cluster";

export interface MirrorMachine {
  /** What findings and commands call it. */
  name: string;
  /** Below `mirror`. */
  path: Path;
  machine: NonNullable<MirrorSpec["host"]>;
}

/** The first has no number, so that it keeps its names when others are added. */
export const numbered = (name: string, index: number): string => (index === 0 ? name : `${name}-${index + 1}`);
export const mirrorName = (index: number): string => numbered("mirror", index);

/** The machines of `host` or `hosts`. The first gives the images their names. Empty if a preview does not know the list. */
export function mirrorMachines(mirror: Pick<MirrorSpec, "host" | "hosts"> | undefined): MirrorMachine[] {
  const [host, hosts = []] = mirror ? [fieldOf(mirror, "host"), fieldOf(mirror, "hosts")] : [];
  if (host) return [{ name: mirrorName(0), path: ["host"], machine: host }];
  return isUnknown(hosts) ? [] : hosts.map((machine, at) => ({ name: mirrorName(at), path: ["hosts", at], machine }));
}
