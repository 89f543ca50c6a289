import { addressesOf, canonical, oneLine, orUndefined, sortedBy } from "../../base";
import { type Notice, notice } from "../../drift";
import { isPending, nodeUser, SERVING_SIGNER, type SigningRequest } from "../../kube/signing-requests";
import type { ClusterNode } from "../../render/cluster-settings";

// Which requests for a serving certificate may be approved. The cluster's CA vouches for every name in one, to every
// client that trusts the API server. So they are held to the spec, and not to the Node, which a kubelet writes itself.

export type NodeIdentity = Pick<ClusterNode, "name" | "address" | "secondAddress">;

const NODES_GROUP = "system:nodes";
/** The second is for an RSA key. */
const USAGES = ["digital signature, server auth", "digital signature, key encipherment, server auth"];
const ONE_PEM = /^-----BEGIN CERTIFICATE REQUEST-----\r?\n([A-Za-z0-9+/=\r\n]+)-----END CERTIFICATE REQUEST-----\s*$/;
/** A kubelet waits this long for an answer. Then it drops that key, and asks again with another. */
const PATIENCE_MS = 15 * 60_000;

interface Content {
  /** Each part as `CN=value`. */
  subject: string[];
  names: { type: string; value: string }[];
  /** Whether it holds anything else, which the signer might read and we have not. */
  hasMore: boolean;
}

function contentOf(request: string): Content {
  // Loaded here, since it is slow to load and most previews never need it.
  const x509 = require("@peculiar/x509") as typeof import("@peculiar/x509");
  const body = ONE_PEM.exec(Buffer.from(request, "base64").toString())?.[1] ?? "";
  const { subjectName, attributes, extensions } = new x509.Pkcs10CertificateRequest(Buffer.from(body, "base64"));
  const extension = extensions.find((each) => each instanceof x509.SubjectAlternativeNameExtension);
  const names = extension?.names.toJSON() ?? [];
  // The library passes over names that it cannot read, so those that it has read must give the same bytes again.
  const isWhole = !extension || Buffer.from(new x509.GeneralNames(names).rawData).equals(Buffer.from(extension.value));
  const lists = attributes.flatMap(({ values }) => values);
  return {
    subject: subjectName
      .toJSON()
      .flatMap((part) => Object.entries(part).flatMap(([key, values]) => values.map((value) => `${key}=${value}`))),
    names,
    hasMore: !isWhole || attributes.length > 1 || lists.length > 1 || extensions.some((each) => each !== extension),
  };
}

/** Why a request is not one that this node's kubelet would make. */
export function objectionTo({ spec }: SigningRequest, node: NodeIdentity): string | undefined {
  const user = nodeUser(node.name);
  if (spec.signerName !== SERVING_SIGNER) return `its signer is ${spec.signerName}`;
  if (spec.username !== user) return `it comes from ${spec.username}, and not from ${user}`;
  if (!spec.groups?.includes(NODES_GROUP)) return `its requester is not in the group ${NODES_GROUP}`;
  const usages = (spec.usages ?? []).toSorted().join(", ");
  if (!USAGES.includes(usages)) return `its usages are ${usages || "empty"}, and not ${USAGES[0]}`;
  const content = orUndefined(() => contentOf(spec.request));
  if (!content) return "it cannot be read as one PKCS #10 request";
  const subject = [`CN=${user}`, `O=${NODES_GROUP}`];
  if (JSON.stringify(content.subject.toSorted()) !== JSON.stringify(subject))
    return `its subject is ${content.subject.join(", ") || "empty"}, and not ${subject.join(", ")}`;
  const isOwn = ({ type, value }: Content["names"][number]): boolean =>
    type === "dns" ? value === node.name : type === "ip" && addressesOf(node).includes(canonical(value));
  const strange = content.names
    .filter((name) => !isOwn(name))
    .map(({ type, value }) => `${type.toUpperCase()}:${value}`);
  if (strange.length > 0) return `it asks for ${strange.join(", ")}, which the spec does not give ${node.name}`;
  if (content.hasMore) return "it asks for more than DNS names and IP addresses";
  return content.names.length === 0 ? "it asks for no name or address" : undefined;
}

export interface Refusal {
  request: SigningRequest;
  why: string;
}

export interface NodeRequests {
  approvable: SigningRequest[];
  refused: Refusal[];
}

const madeAt = ({ metadata }: SigningRequest): number => Date.parse(metadata.creationTimestamp ?? "") || 0;

/** A kubelet that gets no answer leaves a hundred requests a day, so each reason is given once. */
function newestOfEach(refusals: Refusal[]): Refusal[] {
  const inOrder = sortedBy(refusals, ({ request }) => request.metadata.creationTimestamp ?? "");
  return [...new Map(inOrder.map((each) => [each.why, each])).values()];
}

/**
 * Sorts the pending requests of one node. It leaves out those that the kubelet had given up on by the time of its latest,
 * or by `signedAt`, when its certificate was signed.
 */
export function requestsOf(node: NodeIdentity, all: SigningRequest[], signedAt: number = 0): NodeRequests {
  const judged = all
    .filter((request) => request.spec.username === nodeUser(node.name))
    .map((request) => ({ request, why: isPending(request) ? objectionTo(request, node) : undefined }));
  const fitting = judged.flatMap(({ request, why }) => (why ? [] : request));
  const latest = Math.max(signedAt, ...fitting.map(madeAt));
  return {
    approvable: fitting.filter((request) => isPending(request) && madeAt(request) >= latest - PATIENCE_MS),
    refused: newestOfEach(judged.flatMap(({ request, why }) => (why ? { request, why } : []))),
  };
}

/** The pending requests that come from none of these nodes. */
export function requestsOfStrangers(nodes: string[], all: SigningRequest[]): Refusal[] {
  const users = new Set(nodes.map(nodeUser));
  return newestOfEach(
    all
      .filter((request) => isPending(request) && !users.has(request.spec.username ?? ""))
      .map((request) => ({ request, why: `it comes from ${request.spec.username}, which is no node of the spec` })),
  );
}

export const describeRefusal = ({ request, why }: Refusal): string =>
  oneLine(`the request ${request.metadata.name} is not approved: ${why}`, 500);

export function noticeRefusal(node: string, { request: { metadata }, why }: Refusal): Notice {
  // Its maker chose the name, which must not become part of a command that someone pastes.
  const name = /^\w[\w.-]*$/.test(metadata.name) ? metadata.name : "NAME";
  return notice({
    node,
    target: { kind: "signingRequest", name: metadata.name },
    found: `not approved: ${why}`,
    wanted: "only requests of a node for its own name and addresses",
    fix: `find out who made it, then run \`kubectl certificate deny ${name}\``,
  });
}
