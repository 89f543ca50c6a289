import { createPrivateKey, webcrypto } from "node:crypto";
import { X509Certificate, X509CertificateGenerator } from "@peculiar/x509";
import type { Lab } from "../lab/lab";
import { on } from "../support/stack";

const PKI = "/etc/kubernetes/pki";
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/;
const AUTHORITIES = { "etcd/": "etcd/ca", "-etcd-": "etcd/ca", "front-proxy": "front-proxy-ca", "": "ca" };
const RSA = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
const DAY_MS = 86_400_000;

/**
 * Lab hosts share the machine's clock, so time is made to pass for the certificates: each of a host's is signed again by
 * its own CA, as if it had been issued 400 days ago. Programs read them at their next start.
 */
export async function expire(lab: Lab, host: string, issuer: string) {
  async function resign(path: string, text: string) {
    const ca = Object.entries(AUTHORITIES).find(([part]) => path.includes(part))?.[1];
    const key = createPrivateKey(await on(lab, issuer, `cat ${PKI}/${ca}.key`)).export({
      type: "pkcs8",
      format: "der",
    });
    const old = new X509Certificate(CERTIFICATE.exec(text)?.[0] ?? "");
    const aged = await X509CertificateGenerator.create({
      ...{ subject: old.subjectName, issuer: old.issuerName, publicKey: old.publicKey, extensions: old.extensions },
      ...{ notBefore: new Date(Date.now() - 400 * DAY_MS), notAfter: new Date(Date.now() - 35 * DAY_MS) },
      signingKey: await webcrypto.subtle.importKey("pkcs8", key, RSA, false, ["sign"]),
      signingAlgorithm: RSA,
    });
    return text.replace(CERTIFICATE, aged.toString("pem"));
  }

  const places = `${PKI}/*.crt ${PKI}/etcd/*.crt /etc/kubernetes/*.conf /var/lib/kubelet/pki/*current.pem`;
  for (const path of (await on(lab, host, `ls ${places} 2>/dev/null || true`)).split("\n")) {
    const text = `${await on(lab, host, `cat ${path}`)}\n`;
    const embedded = /client-certificate-data: (\S+)/.exec(text)?.[1];
    if (path.endsWith("ca.crt") || (!embedded && path.endsWith(".conf"))) continue;
    const input = embedded
      ? text.replace(embedded, btoa(await resign(path, atob(embedded))))
      : await resign(path, text);
    await lab.ssh(host, `cat > ${path}`, { input });
  }
}
