import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { on } from "../e2e/stack";
import { must } from "../lab/command";
import type { Lab } from "../lab/lab";

const PKI = "/etc/kubernetes/pki";
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n/;

/**
 * Lab hosts share the machine's clock, so time is made to pass for the certificates: each of a host's is signed again by
 * its own CA, to end in `days`. Programs read them at their next start.
 */
export async function age(lab: Lab, host: string, issuer: string, days: number) {
  const folder = mkdtempSync(join(lab.folder, "ca-"));
  const authorities = { "etcd/": "etcd/ca", "-etcd-": "etcd/ca", "front-proxy": "front-proxy-ca", "": "ca" };
  const local = (name: string) => join(folder, name.replace("/", "-"));
  for (const name of new Set(Object.values(authorities)))
    for (const file of [`${name}.crt`, `${name}.key`])
      writeFileSync(local(file), await on(lab, issuer, `cat ${PKI}/${file}`));

  async function resign(path: string, text: string) {
    const ca = local(Object.entries(authorities).find(([part]) => path.includes(part))?.[1] ?? "");
    writeFileSync(local("old"), CERTIFICATE.exec(text)?.[0] ?? "");
    const signing = ["-CA", `${ca}.crt`, "-CAkey", `${ca}.key`, "-days", String(days)];
    await must(["openssl", "x509", "-in", local("old"), ...signing, "-out", local("new")]);
    return text.replace(CERTIFICATE, readFileSync(local("new"), "utf8"));
  }

  const found = await on(
    lab,
    host,
    `ls ${PKI}/*.crt ${PKI}/etcd/*.crt /etc/kubernetes/*.conf /var/lib/kubelet/pki/*current.pem 2>/dev/null || true`,
  );
  for (const path of found.split("\n").filter((each) => !each.endsWith("ca.crt"))) {
    const text = `${await on(lab, host, `cat ${path}`)}\n`;
    const embedded = /client-certificate-data: (\S+)/.exec(text)?.[1];
    if (!embedded && path.endsWith(".conf")) continue;
    const input = embedded
      ? text.replace(embedded, btoa(await resign(path, atob(embedded))))
      : await resign(path, text);
    await lab.ssh(host, `cat > ${path}`, { input });
  }
}
