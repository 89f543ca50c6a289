import { Failure } from "../base";
import { DECOMMISSION, type RunSettings } from "../run/environment";
import type { Leaving } from "./machine";
import type { Step } from "./resource-type";

/**
 * For Check, which no destroy calls. Delete cannot tell a destroy from an `up` whose program has lost the cluster,
 * so a variable that was left set must not outlast the next `up`.
 */
export function refuseDecommissionInUp({ decommission }: RunSettings, stack: string): void {
  if (decommission !== stack) return;
  throw new Failure(
    `${DECOMMISSION} is set to ${stack}, and this is no destroy`,
    "while it is set, a run that deletes the cluster also deletes its keys, data and snapshots for good",
    "unset it, and give it only to the one pulumi destroy",
  );
}

/** No program has listed its machines in a destroy. */
const isDestroy = ({ run: { roster } }: Step): boolean =>
  roster.machines("runtime").length + roster.machines("registry").length === 0;

/** Another stack's name stops a destroy, since that cannot be done over. */
export function refuseDecommissionOfOther(step: Step): void {
  const { stack, run } = step;
  const { decommission } = run.options;
  if (!decommission || decommission === stack || !isDestroy(step)) return;
  throw new Failure(
    `no machine is reset, since ${DECOMMISSION} does not name this stack`,
    `it is ${JSON.stringify(decommission)}, and this is ${stack}`,
    `to delete this stack's keys, data and snapshots for good, set it to ${stack}; otherwise unset it`,
  );
}

/** Whether this Delete also wipes its machine. The variable must name the stack, and counts only in a destroy. */
export function isDecommissioning(step: Step): boolean {
  refuseDecommissionOfOther(step);
  return Boolean(step.run.options.decommission) && isDestroy(step);
}

/** Like `isDecommissioning`, and tells the user of a machine that is passed over. */
export function wipes(name: string, { state }: Leaving, step: Step): boolean {
  const isAsked = isDecommissioning(step);
  if (isAsked && state !== "ours")
    step.warn(`${name}: not decommissioned, since this stack cannot reach it or no longer holds it. Wipe it by hand.`);
  if (!isAsked && step.run.options.decommission && state === "ours")
    step.warn(
      `${name}: not decommissioned, since ${DECOMMISSION} counts only in pulumi destroy, without --run-program.`,
    );
  return isAsked && state === "ours";
}
