import { differs, type Finding } from "../../drift/finding";
import { due } from "../../drift/policy";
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
  hasLapsed,
} from "../../kubeadm/certs/expiry";
import { renewAdmin, renewControlPlane, renewKubelet } from "../../kubeadm/certs/renewal";
import { initDocuments } from "../../render/kubeadm";
import type { Seen } from "../../run/surveys";
import type { Old, Step } from "../resource-type";
import { type ClusterInputs, type ClusterOutputs, nodeOf, type World } from "./inputs";

// The renewals that cannot wait for a node's turn: without them there is no API by which to take turns.

const CONFIG = `${RUN}/renewal.yaml`;

export function compareKubeconfig(
  { settings, access }: ClusterInputs,
  old?: Old<unknown, ClusterOutputs>,
  world?: World,
): Finding[] {
  const clock = world?.seen[0]?.survey;
  const { certificate } = credentialsIn(old?.outputs.kubeconfig) ?? {};
  return compareExpiry(
    settings.name,
    "in the kubeconfig output",
    certificate,
    access.renewWithinDays,
    "nothing",
    clock,
  );
}

function compareAdmin({ access }: ClusterInputs, { host: { name }, survey }: Seen): Finding[] {
  const found = survey.files.get(ADMIN_KUBECONFIG)?.text ? "present" : undefined;
  return [
    ...differs({ node: name, subject: ADMIN_KUBECONFIG, found, wanted: "present", essential: true }),
    ...compareExpiry(name, ADMIN_KUBECONFIG, adminCertificate(survey), access.renewWithinDays, "nothing", survey),
  ];
}

/** While any API server answers, a control plane whose certificates have expired takes its turn like any other. */
function compareLapsed({ host, survey }: Seen, { views }: World): Finding[] {
  const expired = views.size === 0 && hasLapsed(survey) ? comparePodCertificates(host.name, survey, 0) : [];
  return expired.map((finding) => ({ ...finding, wanted: "valid" }));
}

export function compareCredentials(inputs: ClusterInputs, holder: Seen, world: World): Finding[] {
  return [...compareAdmin(inputs, holder), ...compareLapsed(holder, world)];
}

/** Gives the control plane as it is afterwards, if it has a new admin.conf. With `anyway`, it gets one. */
export async function renewCredentials(
  inputs: ClusterInputs,
  holder: Seen,
  world: World,
  anyway: boolean,
  step: Step<unknown, unknown>,
): Promise<Seen | undefined> {
  const { host, survey } = holder;
  const isDue = (findings: Finding[]): boolean => due(step.judge(findings)).length > 0;
  const [admin, lapsed] = [anyway || isDue(compareAdmin(inputs, holder)), isDue(compareLapsed(holder, world))];
  const node = nodeOf(inputs, host);
  if (!node || (!admin && !lapsed)) return undefined;
  const connection = step.run.connect(host);
  await connection.run("write kubeadm's config", placeText(CONFIG, yamlText(initDocuments(node, inputs.settings))));
  if (admin) await renewAdmin(connection, adminCertificate(survey)?.includes("BEGIN") === true, CONFIG, step);
  // With only admin.conf expired, the API server looked silent and was not.
  const isDown = lapsed && !(await answersReady(connection));
  if (isDown && endsWithin(survey.kubeletCertificate, survey)) await renewKubelet(connection, [connection], CONFIG);
  if (isDown) await renewControlPlane(connection, CONFIG, step);
  return { host, survey: await takeSurvey(connection, false) };
}
