import { adminCertificate, compareExpiry, comparePodCertificates, endsWithin, hasLapsed } from "../node/expiry";
import { differs, type Finding } from "../node/finding";
import { due } from "../node/judgement";
import { credentialsIn } from "../node/kubeconfig";
import { ADMIN_KUBECONFIG, RUN } from "../node/places";
import { placeText } from "../node/records";
import { renewAdmin, renewControlPlane, renewKubelet } from "../node/renewal";
import { takeSurvey } from "../node/survey";
import { yamlText } from "../render/files";
import { initDocuments } from "../render/kubeadm";
import { type ClusterInputs, type ClusterOutputs, nodeOf } from "./cluster-inputs";
import type { Old, Step } from "./kind";
import type { Seen } from "./machine";

// The renewals that cannot wait for a node's turn: without them there is no API by which to take turns.

const CONFIG = `${RUN}/renewal.yaml`;

export function compareKubeconfig({ settings, access }: ClusterInputs, old?: Old<unknown, ClusterOutputs>): Finding[] {
  const { certificate } = credentialsIn(old?.outputs.kubeconfig) ?? {};
  return compareExpiry(settings.name, "in the kubeconfig output", certificate, access.renewWithinDays, "nothing");
}

function compareAdmin({ access }: ClusterInputs, { host: { name }, survey }: Seen): Finding[] {
  const found = survey.files.get(ADMIN_KUBECONFIG)?.text ? "present" : undefined;
  return [
    ...differs({ node: name, subject: ADMIN_KUBECONFIG, found, wanted: "present", essential: true }),
    ...compareExpiry(name, ADMIN_KUBECONFIG, adminCertificate(survey), access.renewWithinDays, "nothing"),
  ];
}

function compareLapsed({ host, survey }: Seen): Finding[] {
  const expired = hasLapsed(survey) ? comparePodCertificates(host.name, survey, 0) : [];
  return expired.map((finding) => ({ ...finding, wanted: "valid" }));
}

export function compareCredentials(inputs: ClusterInputs, holder: Seen): Finding[] {
  return [...compareAdmin(inputs, holder), ...compareLapsed(holder)];
}

/** Gives the control plane as it is afterwards, if it has a new admin.conf. With `anyway`, it gets one. */
export async function renewCredentials(
  inputs: ClusterInputs,
  holder: Seen,
  anyway: boolean,
  step: Step<unknown, unknown>,
): Promise<Seen | undefined> {
  const { host, survey } = holder;
  const isDue = (findings: Finding[]): boolean => due(step.judge(findings)).length > 0;
  const [admin, lapsed] = [anyway || isDue(compareAdmin(inputs, holder)), isDue(compareLapsed(holder))];
  const node = nodeOf(inputs, host);
  if (!node || (!admin && !lapsed)) return undefined;
  const connection = step.run.connect(host);
  await connection.run("write kubeadm's config", placeText(CONFIG, yamlText(initDocuments(node, inputs.settings))));
  if (admin) await renewAdmin(connection, adminCertificate(survey)?.includes("BEGIN") === true, CONFIG, step);
  if (lapsed && endsWithin(survey.kubeletCertificate)) await renewKubelet(connection, [connection], CONFIG);
  if (lapsed) await renewControlPlane(connection, CONFIG, step);
  return { host, survey: await takeSurvey(connection, false) };
}
