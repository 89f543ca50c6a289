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
  /** The verified backup. If etcd gets new addresses, every member starts from it. */
  backup?: { node: string; folder: string; uid?: string };
  /** This machine's files have the new addresses. */
  isRewritten?: true;
}

export const readdressOn = (survey: Survey): ReaddressRecord | undefined =>
  readRecord<ReaddressRecord>(survey, READDRESS_RECORD);

/** `pulumi up` would start a kubelet whose files are half old and half new. */
export function refuseHalfReaddressed(node: string, survey: Survey): Failure[] {
  const record = readdressOn(survey);
  if (!record || record.isRewritten) return [];
  const fix = "run `airlock readdress --yes` again, which goes on where it stopped";
  return refusing(
    `${node}: a change of its cluster's addresses was interrupted`,
    "its files are not rewritten yet",
    fix,
  );
}
