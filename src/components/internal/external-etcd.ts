import { createPrivateKey } from "node:crypto";
import { certificateIn, Failure, orUndefined, readCa, readText } from "../../base";
import type { ExternalEtcd } from "../../render/cluster-settings";
import type { ClusterOptions } from "../../spec/schema/cluster";

export function readExternalEtcd(stated: NonNullable<ClusterOptions["externalEtcd"]>): ExternalEtcd {
  const { endpoints, caFile, certFile, keyFile } = stated;
  const ca = readCa(caFile, "externalEtcd.caFile");
  const certificate = readCa(certFile, "externalEtcd.certFile", "the certificate");
  const fix = "correct externalEtcd.keyFile";
  const text = readText(keyFile, "the key", fix);
  const key = orUndefined(() => createPrivateKey(text));
  if (!key) throw new Failure(`cannot read the key ${keyFile}`, "it is not in PEM format, or it has a passphrase", fix);
  const parsed = certificateIn(certificate);
  if (!parsed) throw new Failure(`cannot read the certificate ${certFile}`, "it is damaged", "copy it again");
  if (!parsed.checkPrivateKey(key))
    throw new Failure(`the key ${keyFile} does not match the certificate ${certFile}`, undefined, `${fix} or certFile`);
  return { endpoints, ca, certificate, privateKey: String(key.export({ type: "pkcs8", format: "pem" })) };
}
