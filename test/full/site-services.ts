import { readFileSync } from "node:fs";
import { join } from "node:path";
import { must } from "../lab/command";
import type { Lab } from "../lab/lab";
import { builtEtcd } from "../lab/sources/built";
import { on } from "../support/stack";

// What a site may have of its own, on one lab host.

/** An etcd that wants a client certificate. Gives the spec's `externalEtcd`. */
export async function startEtcd(lab: Lab, host: string) {
  const address = lab.address(host);
  const issue = (name: string, ...more: string[]) =>
    must(
      [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        `/CN=${name}`,
        "-keyout",
        `${name}.key`,
        "-out",
        `${name}.crt`,
        ...more,
      ],
      { cwd: lab.folder },
    );
  const signed = ["-CA", "etcd-ca.crt", "-CAkey", "etcd-ca.key", "-addext", `subjectAltName=IP:${address}`];
  await issue("etcd-ca");
  for (const name of ["etcd-server", "etcd-client"]) await issue(name, ...signed);
  const etcd = join(await builtEtcd("3.6.5"), "etcd");
  const files = ["etcd-ca.crt", "etcd-server.crt", "etcd-server.key"].map((name) => join(lab.folder, name));
  for (const file of [etcd, ...files])
    await lab.ssh(host, `install /dev/stdin /srv/${file.split("/").at(-1)}`, { input: readFileSync(file) });
  const url = `https://${address}:2379`;
  const tls = "--client-cert-auth --trusted-ca-file etcd-ca.crt --cert-file etcd-server.crt --key-file etcd-server.key";
  await on(
    lab,
    host,
    `systemd-run --working-directory /srv /srv/etcd --listen-client-urls ${url} --advertise-client-urls ${url} ${tls}`,
  );
  return { endpoints: [url], caFile: "etcd-ca.crt", certFile: "etcd-client.crt", keyFile: "etcd-client.key" };
}

/** HAProxy before some control planes. Gives the endpoint. */
export async function startLoadBalancer(lab: Lab, host: string, controlPlanes: string[]) {
  const servers = controlPlanes.map((name) => `  server ${name} ${lab.address(name)}:6443 check inter 500 rise 1`);
  const timeouts = ["connect 2s", "client 1h", "server 1h"].map((each) => `  timeout ${each}`);
  const input = [
    "global",
    "  maxconn 200",
    "listen api",
    "  bind :8443",
    "  mode tcp",
    ...timeouts,
    ...servers,
    "",
  ].join("\n");
  await lab.ssh(host, "cat > /srv/haproxy.cfg; systemd-run haproxy -db -f /srv/haproxy.cfg", { input });
  return `${lab.address(host)}:8443`;
}
