import { failIfAny } from "../../base";
import { type Finding, unheld } from "../../drift";
import { rebootReasons } from "../../host/os/reboot";
import { comparePackages, installPackages } from "../../host/packages/install";
import { awaitRuntime } from "../../host/runtime/change";
import { refuseRuntime } from "../../host/runtime/existing";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import type { SystemPackage } from "../../images/lock";
import type { Connection } from "../../ssh/connection";
import type { Step } from "../resource-type";
import { choiceOf, type RuntimeInputs } from "./inputs";
import { inTurn } from "./turn";

/** The packages may bring the runtime and its config, so the machine is looked at again after them. */
export async function withPackages(
  connection: Connection,
  inputs: RuntimeInputs,
  survey: Survey,
  step: Step,
): Promise<Survey> {
  const findingsOf = (packages: SystemPackage[]): Finding[] =>
    step.applyPolicy(comparePackages(connection.name, packages, survey));
  const pending = inputs.packages.filter((each) => unheld(findingsOf([each])).length > 0);
  if (pending.length === 0) return survey;
  const bundle = step.run.bundle(inputs.access.bundle);
  await inTurn(connection, findingsOf(pending), survey, step, async (turn) => {
    await installPackages(connection, pending, survey, bundle, step);
    // The Node stays Ready for a while after its runtime has died, which would let the next node go.
    if (turn && survey.runtimeAnswers) await awaitRuntime(connection, survey.runtime, step);
  });
  const after = await takeSurvey(connection);
  const reasons = rebootReasons(after).filter((each) => !rebootReasons(survey).includes(each));
  if (reasons.length > 0)
    step.warn(`${connection.name} now needs a reboot: ${reasons.join("; ")}. Run \`airlock reboot --needed\`.`);
  if (!inputs.access.waived.includes("runtime"))
    failIfAny(refuseRuntime(connection.name, choiceOf(inputs), after, false));
  return after;
}
