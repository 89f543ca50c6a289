import { catching, Failure, waitUntilClear } from "../../base";
import { type Finding, unheld } from "../../drift";
import { askKubelet, type KubeletServing, kubeletServing } from "../../host/survey/kubelet-serving";
import type { Survey } from "../../host/survey/survey";
import type { KubeClient, Probe } from "../../kube/client";
import { DirectApi } from "../../kube/direct-api";
import { Api } from "../../kube/kubectl-api";
import { approve, conditionOf, nodeUser, SERVING_REQUESTS, type SigningRequest } from "../../kube/signing-requests";
import type { Clock } from "../../kubeadm/certs/expiry";
import {
  compareServingCertificate,
  compareServingRequests,
  ownRequests,
  type ServingState,
} from "../../kubeadm/certs/serving";
import { describeRefusal } from "../../kubeadm/certs/serving-requests";
import { awaitHealthy, PermanentFailure } from "../../kubeadm/health/probes";
import { needsRepair } from "../resource-type";
import { type MemberInputs, type MemberTask, memberProbe, turnOf } from "./inputs";

// Nothing in Kubernetes approves a kubelet's request for a serving certificate, so the node's own resource does.

/** A kubelet that wants a certificate asks at least every 32 s. */
const ASKING_MS = 45_000;
/** A kubelet watches its request, so it has the certificate as soon as that is signed. */
const PICK_UP_SECONDS = 10;
const POOL_FIX =
  "set kubelet.serverTLSBootstrap: true in the stack that has the control planes, and run pulumi up there first";
const SIGNER_FIX =
  "check kube-controller-manager, which signs it, and its cluster-signing flags; then run pulumi up again";

function stateOf(
  { node, access }: MemberInputs,
  kubelet: KubeletServing,
  requests: SigningRequest[],
  clock: Clock,
): ServingState {
  return { node, kubelet, requests, clock, renewWithinDays: access.care.renewWithinDays };
}

/** Undefined for a kubelet that does not ask the cluster for its certificate. */
export function servingIn(
  inputs: MemberInputs,
  survey: Survey,
  requests: SigningRequest[] = [],
): ServingState | undefined {
  const kubelet = kubeletServing.of(survey);
  return kubelet && stateOf(inputs, kubelet, requests, survey);
}

/** The repairs that take a restart, and so wait for the node's turn. */
export async function servingRestarts(survey: Survey, step: MemberTask): Promise<Finding[]> {
  const { inputs } = step;
  const kubelet = kubeletServing.of(survey);
  if (!kubelet) return [];
  // A control plane may be here to repair the API.
  const requests = await Api.find(turnOf(inputs, step).controlPlanes)
    .then((api) => api.list<SigningRequest>(SERVING_REQUESTS))
    .catch(catching(Failure, () => []));
  return compareServingCertificate(stateOf(inputs, kubelet, requests, survey)).filter(({ repair }) => repair);
}

const isForbidden = (api: KubeClient, said: string = ""): boolean => api instanceof DirectApi && /Forbidden/.test(said);

const notSigned = ({ inputs }: MemberTask, cause: string | undefined, fix: string): Failure =>
  new PermanentFailure(`${inputs.node.name}: its kubelet gets no serving certificate`, cause, fix);

function listRequests(api: KubeClient, step: MemberTask): Promise<SigningRequest[]> {
  return api.list<SigningRequest>(SERVING_REQUESTS).catch(
    catching(Failure, (failure) => {
      throw isForbidden(api, failure.reason) ? notSigned(step, failure.reason, POOL_FIX) : failure;
    }),
  );
}

/** Approves what matches, and names what is in the way until all of that is signed. `approved` lasts between calls. */
async function approveAll(
  api: KubeClient,
  state: ServingState,
  approved: Set<string>,
  step: MemberTask,
): Promise<string | undefined> {
  const { name: node } = state.node;
  const { approvable } = ownRequests(state);
  for (const request of approvable) {
    const { name } = request.metadata;
    const refusal = await approve(api, request, `It matches the node ${node} of the stack ${step.stack}.`);
    if (isForbidden(api, refusal)) throw notSigned(step, refusal, POOL_FIX);
    if (refusal) return `cannot approve the certificate request of ${node}: ${refusal}`;
    approved.add(name);
  }
  const ours = state.requests.filter(({ metadata }) => approved.has(metadata.name));
  const failed = ours.map((request) => conditionOf(request, "Failed")).find(Boolean);
  if (failed) throw notSigned(step, `its request is approved, and signing it failed: ${failed.message}`, SIGNER_FIX);
  return ours.some(({ status }) => !status?.certificate)
    ? `kube-controller-manager has not signed the approved certificate request of ${node}`
    : undefined;
}

/** Approves the kubelet's requests until it serves a certificate of the cluster's CA, and one that is not due. */
function servingProbe(clock: Clock, step: MemberTask): Probe {
  const { connection, inputs } = step;
  const { name } = inputs.node;
  const approved = new Set<string>();
  let stuckSince: number | undefined;
  let isDone = false;
  return async (api) => {
    const kubelet = isDone ? undefined : await askKubelet(connection);
    if (kubelet?.handshake === "no answer") return `the kubelet of ${name} does not answer: ${kubelet.said}`;
    const alone = kubelet && stateOf(inputs, kubelet, [], clock);
    isDone = !alone || compareServingCertificate(alone).length === 0;
    if (!alone || isDone) return undefined;
    const state = { ...alone, requests: await listRequests(api, step) };
    const [fault] = unheld(step.applyPolicy(compareServingCertificate(state)));
    if (!fault) return undefined;
    const obstacle = await approveAll(api, state, approved, step);
    // It cannot ask before it has registered, which the next probe waits for and explains.
    if (obstacle || !(await api.get(`node/${name}`))) {
      stuckSince = undefined;
      return obstacle;
    }
    stuckSince ??= Date.now();
    const { refused } = ownRequests(state);
    const found = `the serving certificate of ${name}: ${fault.found}`;
    const hasWaited = Date.now() - stuckSince > ASKING_MS;
    if (hasWaited && kubelet?.handshake === "untrusted")
      throw notSigned(step, kubelet.said, `check the clocks of ${name} and the control planes; ${SIGNER_FIX}`);
    if (hasWaited && kubelet?.handshake === "trusted" && approved.size > 0)
      throw notSigned(
        step,
        `${found}, and the kubelet no longer waits for the request that was approved`,
        "run pulumi up again, which restarts it",
      );
    if (hasWaited && refused.length > 0 && approved.size === 0) {
      const fix =
        "make the kubelet report only the name and the addresses that the spec gives it, then run pulumi up again";
      throw notSigned(step, refused.map(describeRefusal).join("\n"), fix);
    }
    return approved.size > 0 ? found : `${found}, and no request of ${nodeUser(name)} can be approved`;
  };
}

/** Waits for the node and its kubelet. */
export const kubeletProbes = (clock: Clock, step: MemberTask): Probe[] => [
  servingProbe(clock, step),
  memberProbe(step.inputs),
];

/** For a kubelet that serves a good certificate, and has asked for the next. It restarts nothing. */
async function approveRenewal(api: KubeClient, kubelet: KubeletServing, clock: Clock, step: MemberTask): Promise<void> {
  const { connection, inputs } = step;
  const look = async (through: KubeClient): Promise<ServingState> =>
    stateOf(inputs, kubelet, await listRequests(through, step), clock);
  if (!needsRepair(step, compareServingRequests(await look(api)))) return;
  const approved = new Set<string>();
  const signed: Probe = async (through) => approveAll(through, await look(through), approved, step);
  const { controlPlanes } = turnOf(inputs, step);
  await awaitHealthy(connection, controlPlanes, [signed], step);
  const unused = await waitUntilClear(step, PICK_UP_SECONDS, async () =>
    (await askKubelet(connection))?.stored === kubelet.stored ? "its kubelet has not taken the certificate" : undefined,
  );
  if (unused)
    step.info(`${inputs.node.name}: its request is approved and signed, but ${unused}, and keeps the one it has`);
  await awaitHealthy(connection, controlPlanes, [servingProbe(clock, step)], step);
}

/** Runs when the node is healthy. `first` is from before any change, so a renewal on the way there is told too. */
export async function finishServing(api: KubeClient, first: Survey, step: MemberTask): Promise<void> {
  const { connection, inputs } = step;
  const before = kubeletServing.of(first);
  const kubelet = before && (await askKubelet(connection));
  if (!kubelet) return;
  await approveRenewal(api, kubelet, first, step);
  const now = await askKubelet(connection);
  if (before.stored && now?.handshake === "trusted" && now.stored !== before.stored)
    step.info(`${inputs.node.name}: its kubelet's serving certificate is renewed`);
}
