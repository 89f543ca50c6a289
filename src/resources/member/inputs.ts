import type { Probe } from "../../kube/client";
import { nodeProbe } from "../../kubeadm/health/probes";
import { type ApiAccess, apiRoutesOf } from "../../run/cluster-view";
import type { Turn } from "../../run/disruption";
import type { MaintenanceOptions } from "../../run/options";
import type { OsSettings } from "../../spec/file/os";
import type { Connection } from "../../ssh/connection";
import type { Host } from "../../ssh/host";
import type { MachineAccess, MachineOutputs, Step } from "../resource-type";
import type { ImageAccess, MemberSettings } from "./preparation";

export interface MemberInputs extends MemberSettings {
  /** The cluster's. */
  identity: string;
  /** The runtime generation to run. */
  generation: string;
  /** Identifies that generation's kubelet and runtime binaries. */
  daemons: string;
  /** Where that runtime keeps its containers and images, if not at its default. */
  storage?: string;
  epoch: string;
  /** Of a worker in a `WorkerPool`: the machine's whole `os`, and whether the pool adds to it. */
  os?: OsSettings;
  hasPoolOs?: boolean;
  /** It stays in the cluster when it leaves the program. */
  retained?: boolean;
  /** `after` is the control plane whose turn comes before this one's. */
  access: MachineAccess &
    ImageAccess &
    ApiAccess & { maxUnavailable: number; care: MaintenanceOptions; after?: string };
}

export type MemberStep = Step<MemberInputs, MachineOutputs>;

/** A step that changes a machine. */
export type MemberTask = MemberStep & { inputs: MemberInputs; connection: Connection };

export function turnOf(
  { node, settings, access }: MemberInputs,
  { run }: MemberStep,
  controlPlanes: Host[] = access.controlPlanes,
): Turn {
  const pool = access.pool && (run.roster.poolLogin(settings.name) ?? access.pool);
  return {
    name: node.name,
    role: node.role,
    needsApi: node.role === "worker",
    maxUnavailable: access.maxUnavailable,
    controlPlanes: apiRoutesOf({ controlPlanes, pool }, run),
  };
}

/** With `cni: none`, no node is Ready before the user's pod network is applied. */
export function memberProbe({ node, settings }: MemberInputs): Probe {
  return nodeProbe(node.name, settings.network.cni === "bridge");
}
