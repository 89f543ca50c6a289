import { notice } from "../drift";
import type { Site } from "../host/checks/site";
import type { DriftOptions } from "../run/options";
import type { DriftPolicy } from "../spec/schema/cluster";
import { type Checked, checkSite, refuseHosts, stopsRun } from "./check-site";
import type { NoOutputs, ResourceType } from "./resource-type";
import { TYPES } from "./tokens";

export interface HostCheckInputs {
  /** The machines' names and addresses, so that a new one is checked again when `up` reaches it. */
  machines: string[];
  /** With a reviewer: what decides a review and changes no machine, so that a new value still makes a baseline old. */
  review?: Pick<DriftPolicy, "maxDisruption" | "accept"> & Pick<Site, "waived">;
  /** `parts` names what the spec has beside its machines, for the summary of a preview. */
  access: DriftOptions & { site: Site; parts?: string[] };
}

/** Comes before all that changes a machine. */
export const hostChecks: ResourceType<HostCheckInputs, NoOutputs, Checked> = {
  type: TYPES.hostChecks,
  observe: ({ access }, look) => checkSite(access.site, look, false),

  compare: (_inputs, checked) => ({
    notices: checked.problems
      .filter((problem) => !problem.repaired && !stopsRun(problem, checked))
      .map(({ node, check, cause, fix }) =>
        notice({ node, target: { kind: "hostCheck", name: check }, found: cause, wanted: "passed", fix }),
      ),
  }),
  refusals: [(_inputs, checked) => refuseHosts(checked)],
};
