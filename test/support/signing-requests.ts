import { webcrypto } from "node:crypto";
import {
  type Attribute,
  type Extension,
  type JsonGeneralNames,
  Pkcs10CertificateRequestGenerator,
  SubjectAlternativeNameExtension,
} from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const keys = webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);

export const dns = (value: string) => ({ type: "dns", value }) as const;
export const ip = (value: string) => ({ type: "ip", value }) as const;

export interface Asked {
  subject?: string;
  extensions?: Extension[];
  attributes?: Attribute[];
}

/** A CertificateSigningRequest as a node's kubelet makes it, for these names. */
export async function servingRequest(name: string, node: string, names: JsonGeneralNames, asked: Asked = {}) {
  const { subject = `O=system:nodes, CN=system:node:${node}`, extensions = [], attributes } = asked;
  const request = await Pkcs10CertificateRequestGenerator.create({
    ...{ name: subject, keys: (await keys) as CryptoKeyPair, signingAlgorithm: ALGORITHM, attributes },
    extensions: [...(names.length > 0 ? [new SubjectAlternativeNameExtension(names)] : []), ...extensions],
  });
  return {
    apiVersion: "certificates.k8s.io/v1",
    kind: "CertificateSigningRequest",
    metadata: { name },
    spec: {
      request: btoa(`${request.toString("pem")}\n`),
      signerName: "kubernetes.io/kubelet-serving",
      usages: ["digital signature", "server auth"],
      // A real API server puts the caller's own here.
      username: `system:node:${node}`,
      groups: ["system:nodes", "system:authenticated"],
    },
  };
}
