import { isTree, jsonIn, requireFormat, sh } from "../../base";
import { REBOOT_RECORD } from "../../files/places";
import { writeRecord } from "../../host/records";
import type { NodePod } from "../../kubeadm/health/after-boot";
import type { Shell } from "../../ssh/shell";

// Each machine knows how far a rolling reboot has come with it, so any operator can resume one.

const FORMAT = 1;
export const BOOT_ID = "/proc/sys/kernel/random/boot_id";

export interface RebootRecord {
  /** When the rolling reboot was asked for. All its machines have the same. */
  round: string;
  /** The boot that must end. */
  bootId: string;
  /** What must be back afterwards. Noted just before the reboot. */
  before?: { wasReady: boolean; pods: NodePod[] };
  /** Set once it is back in service, with the reasons for a reboot that this one did not remove. */
  done?: { reasons: string[] };
}

export interface BootState {
  bootId: string;
  record?: RebootRecord;
}

export async function readBootState(shell: Shell): Promise<BootState> {
  const output = await shell.run(
    "read its boot ID",
    sh`cat ${BOOT_ID}; [ ! -f ${REBOOT_RECORD} ] || cat ${REBOOT_RECORD}`,
  );
  const [bootId = "", text] = output.split("\n");
  const record = jsonIn(text);
  if (!isTree(record)) return { bootId };
  requireFormat(`${REBOOT_RECORD} on ${shell.name}`, record.format, FORMAT);
  return { bootId, record: record as unknown as RebootRecord };
}

export async function saveRecord(shell: Shell, record: RebootRecord): Promise<void> {
  await shell.run("record its reboot", writeRecord(REBOOT_RECORD, record, FORMAT));
}

export async function dropRecord(shell: Shell): Promise<void> {
  await shell.run("remove the record of its reboot", sh`rm -f ${REBOOT_RECORD}`);
}
