import { createPrivateKey, X509Certificate } from "node:crypto";
import { Failure } from "../../base/failure";
import { readCa, readText } from "../../base/paths";
import type { ExternalEtcd } from "../../render/cluster-settings";
import type { ClusterOptions } from "../../spec/schema/cluster";

export function readExternalEtcd({
  endpoints,
  caFile,
  certFile,
  keyFile,
}: NonNullable<ClusterOptions["externalEtcd"]>): ExternalEtcd {
  const ca = readCa(caFile, "externalEtcd.caFile");
  const certificate = readCa(certFile, "externalEtcd.certFile", "the certificate");
  const text = readText(keyFile, "the key", "correct externalEtcd.keyFile");
  try {
    const key = createPrivateKey(text);
    if (new X509Certificate(certificate).checkPrivateKey(key))
      return { endpoints, ca, certificate, privateKey: String(key.export({ type: "pkcs8", format: "pem" })) };
  } catch {
    throw new Failure(
      `cannot read the key ${keyFile}`,
      "it is not a PEM key with no passphrase",
      "correct externalEtcd.keyFile",
    );
  }
  throw new Failure(
    `the key ${keyFile} is not that of ${certFile}`,
    undefined,
    "correct externalEtcd.keyFile or certFile",
  );
}
