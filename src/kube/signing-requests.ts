import type { KubeClient } from "./client";
import type { Condition, KubeObject } from "./objects";

export const SERVING_SIGNER = "kubernetes.io/kubelet-serving";
export const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
/** The requests for kubelets' serving certificates. */
export const SERVING_REQUESTS = `${REQUESTS}?fieldSelector=spec.signerName=${SERVING_SIGNER}`;

/** A CertificateSigningRequest. The API server fills in `username` and `groups`, and lets nobody change the spec. */
export type SigningRequest = KubeObject<
  { request: string; signerName: string; usages?: string[]; username?: string; groups?: string[] },
  { conditions?: Condition[]; certificate?: string }
>;

export const nodeUser = (node: string): string => `system:node:${node}`;

export const conditionOf = (
  { status }: SigningRequest,
  type: "Approved" | "Denied" | "Failed",
): Condition | undefined => status?.conditions?.find((each) => each.type === type);

export const isPending = (request: SigningRequest): boolean =>
  (["Approved", "Denied", "Failed"] as const).every((type) => !conditionOf(request, type));

/** Returns the API's error, if any. The object's version goes with it, so a request that was replaced is not approved. */
export function approve(api: KubeClient, request: SigningRequest, message: string): Promise<string | undefined> {
  const approval = { type: "Approved", status: "True", reason: "AirlockApprove", message };
  return api.write("replace", `${REQUESTS}/${encodeURIComponent(request.metadata.name)}/approval`, {
    ...request,
    apiVersion: "certificates.k8s.io/v1",
    kind: "CertificateSigningRequest",
    status: { conditions: [...(request.status?.conditions ?? []), approval] },
  });
}
