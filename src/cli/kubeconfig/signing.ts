import { randomBytes } from "node:crypto";
import { Failure, onFailure, type Progress, waitUntilClear } from "../../base";
import type { KubeClient } from "../../kube/client";
import { REQUESTS, type SigningRequest } from "../../kube/signing-requests";

const SIGN_SECONDS = 90;

/**
 * Has the cluster sign a request for a client certificate, and gives the certificate in PEM.
 * Through the API, and not with the CA's key, so that the audit log shows it.
 */
export async function signedByCluster(
  api: KubeClient,
  request: string,
  expirationSeconds: number,
  progress: Progress,
): Promise<string> {
  const name = `airlock-login-${randomBytes(6).toString("hex")}`;
  const path = `${REQUESTS}/${name}`;
  const fail = (cause: string, fix: string = "correct that, then run this command again"): Failure =>
    new Failure("the cluster did not sign the login", cause, fix);
  const spec = {
    request: Buffer.from(request).toString("base64"),
    signerName: "kubernetes.io/kube-apiserver-client",
    usages: ["digital signature", "client auth"],
    expirationSeconds,
  };
  const object = { apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest", metadata: { name }, spec };
  const refusal = await api.write("create", REQUESTS, object);
  if (refusal) throw fail(refusal);
  try {
    // The approval holds the version that was read, so it is of this request and no other.
    const conditions = [{ type: "Approved", status: "True", reason: "AirlockKubeconfig" }];
    const denial = await api.write("replace", `${path}/approval`, {
      ...(await api.read(path)),
      status: { conditions },
    });
    if (denial) throw fail(denial);
    let certificate = "";
    const obstacle = await waitUntilClear(progress, SIGN_SECONDS, async () => {
      const { status } = (await api.read<SigningRequest>(path)) ?? {};
      const failed = status?.conditions?.find(({ type }) => type === "Failed" || type === "Denied");
      if (failed) throw fail(failed.message ?? failed.type);
      certificate = Buffer.from(status?.certificate ?? "", "base64").toString();
      return certificate ? undefined : "kube-controller-manager has not signed the request";
    });
    if (!obstacle) return certificate;
    throw fail(
      `${obstacle} within ${SIGN_SECONDS} s`,
      "check that it runs, and that it has the key of the cluster's CA",
    );
  } finally {
    await api
      .remove(path)
      .catch(onFailure(({ summary }) => progress.warn(`${summary}. The cluster removes it by itself.`)));
  }
}
