import { Failure } from "../../base";
import { type Finding, placeOf, unheld } from "../../drift";
import { comparePermissions } from "../../host/os/permissions";
import { repairHost } from "../../host/repair";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import { staticPodsOf } from "../../render/cluster-settings";
import type { MemberInputs, MemberTask } from "./inputs";

const compareProfile = ({ node, settings }: MemberInputs, survey: Survey): Finding[] =>
  comparePermissions(node.name, settings.cisExceptions, staticPodsOf(settings).includes("etcd"), survey);

/** Adds what `profile: cis` asks of owners and modes. Where both speak of a file, the profile is the stricter. */
export function withPermissions(findings: Finding[], inputs: MemberInputs, survey: Survey): Finding[] {
  const own = compareProfile(inputs, survey);
  const places = new Set(own.map(placeOf));
  return [...findings.filter((each) => !places.has(placeOf(each))), ...own];
}

/** Comes last, since kubeadm may have written some of the files anew. */
export async function repairPermissions({ connection, inputs, applyPolicy }: MemberTask): Promise<void> {
  if (!inputs.settings.cisExceptions) return;
  const due = async (): Promise<Finding[]> => unheld(applyPolicy(compareProfile(inputs, await takeSurvey(connection))));
  const findings = await due();
  await repairHost(connection, findings, "member");
  const [left] = findings.length > 0 ? await due() : [];
  if (left)
    throw new Failure(
      `${placeOf(left)} does not meet the CIS profile`,
      `it is still ${left.found}, after it was set to ${left.wanted}`,
      "use a file system that keeps owners and modes, or add the check to profileExceptions",
    );
}
