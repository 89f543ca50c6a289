import { sortedBy } from "../../base";
import type { Machine } from "./machines";
import type { BootState } from "./record";

export interface SeenMachine extends Machine, BootState {
  /** Why it needs a reboot. */
  reasons: string[];
  /** Its Node is not Ready, or an earlier run has left it cordoned. */
  isOutOfService: boolean;
  /** This command runs on it. */
  isLocal: boolean;
}

/** `finish` is for a machine that has booted since it was asked to, and has not been checked and put back in service. */
export type Action = "reboot" | "finish" | "done" | "unneeded";

export interface Planned extends SeenMachine {
  action: Action;
}

export interface Selection {
  needed?: boolean;
  again?: boolean;
}

/** The rolling reboots that some machine still waits for, the oldest first. */
export function openRounds(machines: BootState[]): string[] {
  return [...new Set(machines.flatMap(({ record }) => (record && !record.done ? record.round : [])))].sort();
}

function actionFor({ bootId, record, reasons }: SeenMachine, open: string[], { needed, again }: Selection): Action {
  const isHalfDone = record?.before && !record.done;
  if (record && !again && open.includes(record.round)) {
    // A reason that it did not have then is an update since.
    if (record.done) return reasons.every((each) => record.done?.reasons.includes(each)) ? "done" : "reboot";
    if (record.bootId !== bootId) return isHalfDone || reasons.length === 0 ? "finish" : "reboot";
  }
  return needed && reasons.length === 0 && !isHalfDone ? "unneeded" : "reboot";
}

/**
 * In the order of their turns. The gate lets no healthy node go while another is out of service, so those come first.
 * The machine that runs this command comes last, since the command ends with it.
 */
export function planReboots(machines: SeenMachine[], selection: Selection): Planned[] {
  const open = openRounds(machines);
  const planned = machines.map((each) => {
    const action = actionFor(each, open, selection);
    // Only this command puts a node that it has drained back in service.
    const isLeftOut = action === "unneeded" && each.isOutOfService && each.record && !each.record.done;
    return { ...each, action: isLeftOut ? "reboot" : action };
  });
  const rankOf = ({ action, isLocal, isOutOfService, role }: Planned): number[] => [
    action === "finish" ? 0 : isOutOfService ? 1 : isLocal ? 3 : 2,
    role === "control-plane" ? 0 : role === "worker" ? 1 : 2,
  ];
  return sortedBy(planned, (each) => rankOf(each).join(" "));
}

export const hasTurn = ({ action }: Planned): boolean => action === "reboot" || action === "finish";

/** Workers that follow each other may go together, as far as the gate allows. Any other machine goes alone. */
export function batchesOf(plan: Planned[]): Planned[][] {
  const mayShare = (each?: Planned): boolean =>
    each?.role === "worker" && each.action === "reboot" && !each.isLocal && !each.isOutOfService && !each.mirrorPort;
  const batches: Planned[][] = [];
  for (const each of plan.filter(hasTurn)) {
    const last = batches.at(-1);
    if (last && mayShare(last[0]) && mayShare(each)) last.push(each);
    else batches.push([each]);
  }
  return batches;
}
