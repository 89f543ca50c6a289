import { type Failure, refusing } from "../base";
import { READDRESS_RECORD } from "../files/places";
import { readRecord } from "./records";
import type { Survey } from "./survey/survey";

export interface AddressChange {
  /** Whose address it is. */
  name: string;
  kind: "control-plane" | "worker" | "mirror" | "virtual address" | "endpoint";
  from: string;
  to: string;
}

/** On every machine, from before `airlock readdress` stops anything until it has checked the result. */
export interface ReaddressRecord {
  id: string;
  /** Also those that stay. A dual-stack node has two. */
  changes: AddressChange[];
  /** The nodes whose kubelets it stops. */
  stopped: string[];
  rebuildsEtcd: boolean;
  /** The verified backup, on one control plane or more. If etcd is rebuilt, every member starts from it. */
  backup?: { folder: string; checksums: string; uid?: string };
  /** Every machine has its new files. From then on the cluster may hold newer data than the backup. */
  isStarted?: true;
}

export const readdressOn = (survey: Survey): ReaddressRecord | undefined =>
  readRecord<ReaddressRecord>(survey, READDRESS_RECORD);

/** `pulumi up` would start a kubelet whose files are half old and half new. */
export function refuseHalfReaddressed(node: string, survey: Survey): Failure[] {
  const record = readdressOn(survey);
  if (!record || record.isStarted) return [];
  const fix = "run `airlock readdress --yes` again, which goes on where it stopped";
  return refusing(
    `${node}: a change of its cluster's addresses was interrupted`,
    "not every machine has its new files yet",
    fix,
  );
}
