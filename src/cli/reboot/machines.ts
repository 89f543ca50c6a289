import { existsSync } from "node:fs";
import { Failure, failIfAny, listed, refusing } from "../../base";
import { KUBELET } from "../../files/places";
import { disksLostAtBoot } from "../../host/disks/folders";
import { mountFix } from "../../host/disks/refusals";
import { isJoined } from "../../host/membership";
import { isChangeUnfinished } from "../../host/os/settings/checkpoint";
import { readStamp } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import { cordonedFor } from "../../kube/drain";
import type { NodeObject } from "../../kube/objects";
import { readCheckpoint } from "../../kubeadm/checkpoint";
import { siteOf } from "../../preflight/site";
import type { Role } from "../../render/cluster-settings";
import { nearMiss } from "../../spec/near-miss";
import type { ClusterSpec } from "../../spec/schema/cluster";
import type { Host } from "../../ssh/host";

export interface Machine {
  host: Host;
  /** Absent for a machine that only runs the mirror. */
  role?: Role;
  /** Set if it runs the mirror. */
  mirrorPort?: number;
  mirrorName?: string;
}

/** A node that also runs the mirror is one machine. */
export function machinesOf(spec: ClusterSpec): Machine[] {
  const { hosts } = siteOf(spec, () => []);
  const mirrors = hosts.filter(({ role }) => role === "mirror").map(({ host }) => host);
  const mirrorOn = ({ address }: Host): Pick<Machine, "mirrorPort" | "mirrorName"> => {
    const mirror = mirrors.find((each) => each.address === address);
    return { mirrorPort: mirror && spec.mirror?.port, mirrorName: mirror?.name };
  };
  const nodes = hosts.flatMap(({ host, role }) => (role === "mirror" ? [] : { host, role, ...mirrorOn(host) }));
  const apart = mirrors.filter(({ name }) => !nodes.some(({ mirrorName }) => mirrorName === name));
  return [...nodes, ...apart.map((host) => ({ host, ...mirrorOn(host) }))];
}

/** With no names, every node. A mirror's own machine may serve other clusters, so it must be named. */
export function chooseMachines(all: Machine[], names: string[], file: string): Machine[] {
  if (names.length === 0) return all.filter(({ role }) => role);
  const named = (name: string): Machine | undefined =>
    all.find(({ host }) => host.name === name) ?? all.find(({ mirrorName }) => mirrorName === name);
  const known = all.map(({ host }) => host.name);
  const unknown = (name: string): Failure => {
    const near = all.find(({ host }) => host.address === name)?.host.name ?? nearMiss(name, known);
    const fix = existsSync(name) ? `to name a spec, write --file ${name}` : near && `did you mean ${near}?`;
    return new Failure(`${file} has no machine named "${name}"`, `it has ${listed(known)}`, fix ?? "name one of those");
  };
  failIfAny(names.filter((name) => !named(name)).map(unknown));
  return all.filter((machine) => names.some((name) => named(name) === machine));
}

/** A machine that the spec knows only as the mirror gets no drain and no turn. */
function refuseMirror(what: string, { address }: Host, survey: Survey): Failure[] {
  if (!readStamp(survey, "registry"))
    return refusing(what, `the machine at ${address} runs no mirror of Airlock's`, "check its address in the spec");
  if (!isJoined(survey)) return [];
  const { cluster = "another cluster" } = readStamp(survey, "member") ?? {};
  return refusing(
    what,
    `the machine at ${address} is also a node of ${cluster}`,
    "reboot it from the spec that lists it as a node",
  );
}

/** Why a machine is not the one that the spec means, or would not come back as it is. */
export function refuseReboot(cluster: string, { host, role }: Machine, survey: Survey, node?: NodeObject): Failure[] {
  const what = `${host.name}: not rebooted`;
  if (isChangeUnfinished(survey))
    return refusing(what, "a pulumi up was interrupted while it changed its os", "finish that with pulumi up first");
  if (!role) return refuseMirror(what, host, survey);
  const stamp = isJoined(survey) ? readStamp(survey, "member") : undefined;
  if (stamp?.cluster !== cluster || stamp.node !== host.name) {
    const found = stamp ? `is ${stamp.node} of the cluster ${stamp.cluster}` : `is not a node of ${cluster}`;
    const fix = "check its address in the spec; if it is new, run pulumi up first";
    return refusing(what, `the machine at ${host.address} ${found}`, fix);
  }
  if (readCheckpoint(survey) || (cordonedFor(node) ?? "reboot") !== "reboot")
    return refusing(
      what,
      "a pulumi up was interrupted while it was updating this node",
      "finish that with pulumi up first",
    );
  const [disk] = disksLostAtBoot(survey);
  if (disk) return refusing(what, `its data disk at ${disk} would be missing after the boot`, mountFix(disk));
  const { enablement = "missing" } = survey.units.get(KUBELET) ?? {};
  if (enablement === "enabled") return [];
  return refusing(
    what,
    `${KUBELET} is ${enablement}, so it would not start at boot`,
    "repair that with pulumi up first",
  );
}
