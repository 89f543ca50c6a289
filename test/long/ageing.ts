import { createPrivateKey, webcrypto } from "node:crypto";
import { X509Certificate, X509CertificateGenerator } from "@peculiar/x509";
import type { Lab } from "../lab/lab";
import { on } from "../support/stack";

const PKI = "/etc/kubernetes/pki";
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/;
const AUTHORITIES = { "etcd/": "etcd/ca", "-etcd-": "etcd/ca", "front-proxy": "front-proxy-ca", "": "ca" };
const RSA = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
const DAY_MS = 86_400_000;

async function resign(lab: Lab, issuer: string, path: string, text: string, daysLeft = -35) {
  const ca = Object.entries(AUTHORITIES).find(([part]) => path.includes(part))?.[1];
  const key = createPrivateKey(await on(lab, issuer, `cat ${PKI}/${ca}.key`)).export({
    type: "pkcs8",
    format: "der",
  });
  const old = new X509Certificate(CERTIFICATE.exec(text)?.[0] ?? "");
  const aged = await X509CertificateGenerator.create({
    ...{ subject: old.subjectName, issuer: old.issuerName, publicKey: old.publicKey, extensions: old.extensions },
    ...{
      notBefore: new Date(Date.now() + (daysLeft - 365) * DAY_MS),
      notAfter: new Date(Date.now() + daysLeft * DAY_MS),
    },
    signingKey: await webcrypto.subtle.importKey("pkcs8", key, RSA, false, ["sign"]),
    signingAlgorithm: RSA,
  });
  return text.replace(CERTIFICATE, aged.toString("pem"));
}

/**
 * Lab hosts share the machine's clock, so time is made to pass for the certificates: each of a host's is signed again by
 * its own CA, as if it had been issued 400 days ago. Programs read them at their next start.
 */
export async function expire(lab: Lab, host: string, issuer: string) {
  const places = `${PKI}/*.crt ${PKI}/etcd/*.crt /etc/kubernetes/*.conf /var/lib/kubelet/pki/*current.pem`;
  for (const path of (await on(lab, host, `ls ${places} 2>/dev/null || true`)).split("\n")) {
    const text = `${await on(lab, host, `cat ${path}`)}\n`;
    const embedded = /client-certificate-data: (\S+)/.exec(text)?.[1];
    if (path.endsWith("ca.crt") || (!embedded && path.endsWith(".conf"))) continue;
    const input = embedded
      ? text.replace(embedded, btoa(await resign(lab, issuer, path, atob(embedded))))
      : await resign(lab, issuer, path, text);
    await lab.ssh(host, `cat > ${path}`, { input });
  }
}

/** Makes one certificate file of a host that of a year's certificate with so many days left. */
export async function age(lab: Lab, host: string, issuer: string, path: string, daysLeft: number) {
  const input = await resign(lab, issuer, path, `${await on(lab, host, `cat ${path}`)}\n`, daysLeft);
  await lab.ssh(host, `cat > ${path}`, { input });
}
