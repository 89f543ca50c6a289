import { failIfAny } from "../../base";
import { rebootReasons } from "../../host/os/reboot";
import { comparePackages, installPackages, packagesToInstall } from "../../host/packages/install";
import { awaitRuntime } from "../../host/runtime/change";
import { refuseRuntime } from "../../host/runtime/existing";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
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
  const pending = packagesToInstall(connection.name, inputs.packages, survey, step);
  if (pending.length === 0) return survey;
  const bundle = step.run.bundle(inputs.access.bundle);
  const findings = step.applyPolicy(comparePackages(connection.name, pending, survey));
  await inTurn(connection, findings, survey, step, async (turn) => {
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
