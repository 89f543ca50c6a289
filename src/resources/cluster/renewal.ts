import { differs, type Finding } from "../../drift";
import { yamlText } from "../../files/managed";
import { ADMIN_KUBECONFIG, RUN } from "../../files/places";
import { placeText } from "../../host/records";
import { takeSurvey } from "../../host/survey/take";
import { credentialsIn } from "../../kube/kubeconfig";
import { answersReady } from "../../kube/kubectl-api";
import {
  adminCertificate,
  compareExpiry,
  comparePodCertificates,
  endsWithin,
  hasExpiredCertificate,
} from "../../kubeadm/certs/expiry";
import { renewAdmin, renewControlPlane, renewKubelet } from "../../kubeadm/certs/renewal";
import { initDocuments } from "../../render/kubeadm";
import type { SurveyedHost } from "../../run/surveys";
import type { Old, Step } from "../resource-type";
import { needsRepair } from "../resource-type";
import { type ClusterInputs, type ClusterOutputs, type ClusterState, nodeOf } from "./inputs";

// The renewals that cannot wait for the rolling update, because that needs a working API server.

const CONFIG = `${RUN}/renewal.yaml`;

export function compareKubeconfig(
  { settings, access }: ClusterInputs,
  old?: Old<unknown, ClusterOutputs>,
  world?: ClusterState,
): Finding[] {
  const clock = world?.seen[0]?.survey;
  const { certificate } = credentialsIn(old?.outputs.kubeconfig) ?? {};
  const days = access.renewWithinDays;
  return compareExpiry(settings.name, "in the kubeconfig output", certificate, days, "nothing", clock);
}

function compareAdmin({ access }: ClusterInputs, { host: { name }, survey }: SurveyedHost): Finding[] {
  const found = survey.files.get(ADMIN_KUBECONFIG)?.text ? "present" : undefined;
  const target = { kind: "file", path: ADMIN_KUBECONFIG } as const;
  return [
    ...differs({ node: name, target, found, wanted: "present", essential: true }),
    ...compareExpiry(name, ADMIN_KUBECONFIG, adminCertificate(survey), access.renewWithinDays, "nothing", survey),
  ];
}

/** While any API server answers, a control plane whose certificates have expired is left to the rolling update. */
function compareExpired({ host, survey }: SurveyedHost, { views }: ClusterState): Finding[] {
  const expired = views.size === 0 && hasExpiredCertificate(survey) ? comparePodCertificates(host.name, survey, 0) : [];
  return expired.map((finding) => ({ ...finding, wanted: "valid" }));
}

export function compareCredentials(inputs: ClusterInputs, member: SurveyedHost, world: ClusterState): Finding[] {
  return [...compareAdmin(inputs, member), ...compareExpired(member, world)];
}

/** Gives the control plane as it is afterwards, if it has a new admin.conf. With `anyway`, it gets one. */
export async function renewCredentials(
  inputs: ClusterInputs,
  member: SurveyedHost,
  world: ClusterState,
  anyway: boolean,
  step: Step,
): Promise<SurveyedHost | undefined> {
  const { host, survey } = member;
  const isDue = (findings: Finding[]): boolean => needsRepair(step, findings);
  const [admin, isExpired] = [anyway || isDue(compareAdmin(inputs, member)), isDue(compareExpired(member, world))];
  const node = nodeOf(inputs, host);
  if (!node || (!admin && !isExpired)) return undefined;
  const connection = step.run.connect(host);
  await connection.run("write kubeadm's config", placeText(CONFIG, yamlText(initDocuments(node, inputs.settings))));
  if (admin) await renewAdmin(connection, adminCertificate(survey)?.includes("BEGIN") === true, CONFIG, step);
  // With only admin.conf expired, the API server looked silent and was not.
  const isDown = isExpired && !(await answersReady(connection));
  if (isDown && endsWithin(survey.kubeletCertificate, survey)) await renewKubelet(connection, [connection], CONFIG);
  if (isDown) await renewControlPlane(connection, CONFIG, step);
  return { host, survey: await takeSurvey(connection) };
}
