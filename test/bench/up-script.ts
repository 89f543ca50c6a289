import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { fromLock } from "../../src/bundle/lock-file";
import { clusterDownloads } from "../../src/images/downloads";
import { blobName } from "../../src/oci/layout";
import { INIT_CONFIG } from "../../src/render/kubeadm";
import { createCa, issueServerCertificate } from "../../src/resources/mirror/certificates";
import { loadClusterFile } from "../../src/spec/file/cluster-file";
import type { Lab } from "../lab/lab";
import { toolPath } from "../lab/programs";
import { layoutsForCrane } from "./layouts";
import { QUICK_SSH, sshOptions } from "./site";

/** Lays out what `up.sh` installs, which is what Airlock would, and gives a function that runs it. */
export async function scriptFor(lab: Lab): Promise<() => Promise<unknown>> {
  const cwd = join(lab.home, "script");
  const spec = loadClusterFile(join(lab.folder, "cluster.yaml"));
  const { images, nodes } = JSON.parse(await lab.must(["airlock", "plan", "--json"]));
  const place = (host: string, path: string) => {
    const file = join(cwd, lab.address(host), path);
    mkdirSync(dirname(file), { recursive: true });
    return file;
  };

  for (const wanted of clusterDownloads(spec))
    for (const { path, digest } of fromLock(spec.lock, (lock) => lock.programs(wanted)))
      for (const host of wanted.name === "registry" ? ["mirror"] : nodes.map(({ name }) => name))
        writeFileSync(
          place(host, wanted.name === "registry" ? "usr/local/bin/registry" : path),
          readFileSync(join(spec.bundle, blobName(digest))),
          { mode: 0o755 },
        );

  const ca = await createCa();
  const server = await issueServerCertificate(ca, lab.address("mirror"));
  const proxy = { apiVersion: "kubeproxy.config.k8s.io/v1alpha1", kind: "KubeProxyConfiguration", ...spec.kubeProxy };
  const inParallel = (config: string) => config.replace("nodeRegistration:\n", "$&  imagePullSerial: false\n");
  const finished = (path: string, text: string) =>
    path.endsWith(".crt")
      ? ca.certificate
      : path === INIT_CONFIG
        ? `${inParallel(text)}---\n${stringify(proxy)}`
        : text;
  for (const { name, files } of nodes)
    for (const [path, text] of Object.entries<string>(files)) writeFileSync(place(name, path), finished(path, text));

  const registry = {
    version: "0.1",
    log: { level: "warn", accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: "/var/lib/registry" } },
    http: { addr: ":5000", tls: { certificate: "/etc/tls.crt", key: "/etc/tls.key" } },
  };
  const unit =
    "[Service]\nExecStart=/usr/local/bin/registry serve /etc/registry.yaml\n[Install]\nWantedBy=multi-user.target\n";
  writeFileSync(place("mirror", "etc/registry.yaml"), stringify(registry));
  writeFileSync(place("mirror", "etc/systemd/system/registry.service"), unit);
  writeFileSync(place("mirror", "etc/tls.crt"), server.certificate);
  writeFileSync(place("mirror", "etc/tls.key"), server.privateKey);
  writeFileSync(join(cwd, "ca.crt"), ca.certificate);

  await layoutsForCrane(
    spec.bundle,
    images.map(({ source }) => source),
    cwd,
  );
  writeFileSync(join(cwd, "images"), images.map(({ target }, at) => `${at} ${target}\n`).join(""));
  const hosts = lab.hosts.map((host) => lab.address(host));
  const argv = [
    "bash",
    join(__dirname, "up.sh"),
    await toolPath("crane"),
    ...hosts,
    "--",
    ...sshOptions(lab),
    ...QUICK_SSH,
  ];
  return () => lab.must(argv, { cwd });
}
