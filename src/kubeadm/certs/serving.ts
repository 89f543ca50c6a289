import { sh } from "../../base";
import { type Finding, finding, type Notice } from "../../drift";
import { KUBELET } from "../../files/places";
import { type KubeletServing, SERVING_CERTIFICATE } from "../../host/survey/kubelet-serving";
import type { SigningRequest } from "../../kube/signing-requests";
import { type Clock, compareExpiry, DAY_MS, endsWithin, validityOf } from "./expiry";
import { type NodeIdentity, type NodeRequests, noticeRefusal, requestsOf } from "./serving-requests";

/** A kubelet that asks for its serving certificate, and what the cluster has been asked. */
export interface ServingState {
  node: NodeIdentity;
  kubelet: KubeletServing;
  /** Empty too where the API could not be asked. */
  requests: SigningRequest[];
  clock: Clock;
  renewWithinDays: number;
}

/** The controller manager starts a certificate's life this long before it signs. */
const BACKDATE_MS = 5 * 60_000;
/** A kubelet asks at once only if it starts with no certificate. The file that the link names stays. */
const ASK_AGAIN = { run: sh`set_aside ${SERVING_CERTIFICATE}; rm -f ${SERVING_CERTIFICATE}`, restart: [KUBELET] };

export function ownRequests({ node, kubelet, requests }: ServingState): NodeRequests {
  const from = validityOf(kubelet.stored)?.from;
  return requestsOf(node, requests, from && from + BACKDATE_MS);
}

/** What is wrong with the certificate itself. Approving is enough while the kubelet asks, and otherwise it is restarted. */
export function compareServingCertificate(state: ServingState): Finding[] {
  const { node, kubelet, clock, renewWithinDays } = state;
  const { handshake, stored, said } = kubelet;
  const restart = { disturbs: "kubelet restart", repair: ASK_AGAIN } as const;
  const is = (found: string, more: Partial<Finding> = {}): Finding[] => [
    finding({
      node: node.name,
      target: { kind: "certificate", name: SERVING_CERTIFICATE },
      found,
      wanted: "valid, and signed by the cluster's CA",
      ...more,
    }),
  ];
  const validity = validityOf(stored);
  if (stored !== undefined && !validity) return is("damaged", restart);
  if (handshake === "no answer") return [];
  // Without the times, which the client adds to a message about validity.
  if (handshake === "untrusted") return is(`not trusted: ${/x509: ([^:]*)/.exec(said)?.[1]?.trim()}`, restart);
  if (!validity) return is("missing", handshake === "trusted" ? restart : {});

  // One that never had that many days is due when the kubelet must have asked, in the last tenth of its life.
  const life = (validity.to - validity.from) / DAY_MS;
  const isDue = endsWithin(stored, clock, life > renewWithinDays ? renewWithinDays : life / 10);
  const expiring = isDue
    ? compareExpiry(node.name, SERVING_CERTIFICATE, stored, renewWithinDays, "nothing", clock)
    : [];
  if (handshake === "no certificate") return endsWithin(stored, clock) ? expiring : is("not in use");
  return expiring.map((each) => (ownRequests(state).approvable.length > 0 ? each : { ...each, ...restart }));
}

export function compareServingRequests(state: ServingState): Finding[] {
  const target = { kind: "servingRequest" } as const;
  return ownRequests(state).approvable.length > 0
    ? [finding({ node: state.node.name, target, found: "pending", wanted: "approved" })]
    : [];
}

export const noticeServingRequests = (state: ServingState): Notice[] =>
  ownRequests(state).refused.map((refusal) => noticeRefusal(state.node.name, refusal));
