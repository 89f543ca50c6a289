import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createCa, issueServerCertificate } from "../../src/resources/mirror/certificates";
import { Lab, type Spec } from "../lab/lab";
import { type Registry, startRegistry } from "../lab/programs";
import { reader, startTokenService, writer } from "../lab/upstream/tokens";
import { airlock, airlockSucceeds, editSpec, expectClean, fails, kubectl, on, UP, up } from "../support/stack";
import { startEtcd, startLoadBalancer } from "./site-services";

// A site that has a registry, an etcd and a load balancer of its own.

let lab: Lab;
let registry: Registry;
let spec: Spec;

function save(name: string, text: string) {
  writeFileSync(join(lab.folder, name), text);
  return join(lab.folder, name);
}

beforeAll(async () => {
  lab = await Lab.start({ name: "existing", hosts: ["mirror", "cp1", "cp2", "w1"] });
  const ca = await createCa();
  const server = await issueServerCertificate(ca, "10.77.0.1");
  const launch = (argv: string[], env?: Record<string, string>) => lab.spawn(argv, { env });
  const { auth } = await startTokenService(lab.folder, { host: "10.77.0.1", tls: server, launch });
  const config = {
    http: {
      addr: "10.77.0.1:8443",
      tls: { certificate: save("tls.crt", server.certificate), key: save("tls.key", server.privateKey) },
    },
    auth,
  };
  registry = await startRegistry({ config, launch });
  save("site-ca.crt", `\ufeff${ca.certificate.replaceAll("\n", "\r\n")}`);
  const logins = { pull: reader, push: writer };
  spec = editSpec(lab, (edited) =>
    Object.assign(edited, { mirror: { url: `${registry.url}/platform`, ...logins }, network: { cni: "none" } }),
  );
  spec.externalEtcd = await startEtcd(lab, "mirror");
  // The lab's etcd is older than kubeadm allows an external one to be.
  spec.endpoint = await startLoadBalancer(lab, "mirror", ["cp1", "cp2"]);
  spec.images.rules = { "docker.io/library": "hub/library" };
  lab.writeSpec(spec);
  await lab.bundle();
});
afterAll(async () => {
  await registry?.stop();
  await lab?.down();
});

test("a mirror whose CA is not trusted is refused with the fix", async () => {
  expect(await fails(lab, UP)).toMatch(
    /no answer from https:\/\/10.77.0.1:8443\s+cause: .*certificate\s+fix: .*mirror.caFile/,
  );
});

test("an existing registry with a path, a private CA and token logins serves a cluster that has no pod network yet", async () => {
  editSpec(lab, () => Object.assign(spec.mirror, { caFile: "site-ca.crt" }), spec);
  await up(lab);
  await expectClean(lab);
  const { items } = await kubectl(lab, "get", "nodes");
  // The controller manager may skip a range.
  expect(items.map((node) => [node.metadata.name, node.status.conditions.at(-1).status, node.spec.podCIDR])).toEqual([
    ["cp1", "False", "10.244.0.0/24"],
    ["cp2", "False", expect.stringMatching(/^10.244.[1-9].0\/24$/)],
    ["w1", "False", expect.stringMatching(/^10.244.[1-9].0\/24$/)],
  ]);
  expect(await on(lab, "w1", "grep -rl push-canary /etc /var/lib/airlock || true")).toBe("");
  expect(await lab.must(["pulumi", "stack", "export"])).not.toMatch(/push-canary|a \$pull/);
});

test("its control planes use the site's load balancer and etcd, whose key stays a secret", async () => {
  expect(await on(lab, "cp2", "ls /etc/kubernetes/manifests")).not.toContain("etcd");
  expect(await on(lab, "w1", "cat /etc/kubernetes/kubelet.conf")).toContain(spec.endpoint);
  const key = readFileSync(join(lab.folder, "etcd-client.key"), "utf8").split("\n")[3];
  expect(await lab.must(["pulumi", "stack", "export"])).not.toContain(key);
  expect((await airlock(lab, ["backup", "--out", "keys.tgz"])).output).toContain("the keys alone, as etcd is external");
  lab.writeSpec({ ...spec, externalEtcd: undefined });
  expect(await fails(lab, ["preview"])).toContain("etcd cannot change from external to stacked");
  lab.writeSpec(spec);
});

test("an unchanged workload that names an upstream image runs from the mirror, through a rule", async () => {
  const pod = { nodeName: "w1", hostNetwork: true, automountServiceAccountToken: false };
  const flags = [`--image=${lab.busybox}`, `--overrides=${JSON.stringify({ spec: pod })}`];
  await lab.must(["kubectl", "run", "unchanged", ...flags, "--", "sleep", "3600"]);
  await lab.must(["kubectl", "wait", "pod/unchanged", "--for=condition=Ready", "--timeout=60s"]);
});

const signalSchedulers = (signal: string) =>
  Promise.all(
    ["cp1", "cp2"].map((host) => on(lab, host, `for pid in $(pgrep -x kube-scheduler); do kill -${signal} $pid; done`)),
  );

async function resumeSchedulersLate() {
  const unplaced = ["get", "pods", "-n", "kube-system", "-l", "k8s-app=kube-proxy", "--field-selector=spec.nodeName="];
  try {
    await expect.poll(async () => (await kubectl(lab, ...unplaced)).items, { timeout: 180_000 }).toHaveLength(1);
    await sleep(1500);
  } finally {
    await signalSchedulers("CONT");
  }
}

test("a setting that stops kube-proxy fails the run with kube-proxy's own words, and taking it out mends that", async () => {
  editSpec(lab, (edited) => Object.assign(edited.kubeProxy, { mode: "sideways" }), structuredClone(spec));
  // A slow scheduler: the new pod is seen with no node, in a cluster where no Node is Ready.
  await signalSchedulers("STOP");
  const [output] = await Promise.all([fails(lab, UP), resumeSchedulersLate()]);
  expect(output).toMatch(/kube-proxy does not start\s+cause: .*CrashLoopBackOff[\s\S]*sideways/);
  // The setting is applied by now, which does not make it work.
  expect(await fails(lab, UP)).toContain("kube-proxy does not start");
  lab.writeSpec(spec);
  await up(lab);
  await lab.must(["kubectl", "-n", "kube-system", "rollout", "status", "daemonset/kube-proxy", "--timeout=90s"]);
});

test("a Corefile and a patch of CoreDNS reach the cluster", async () => {
  const corefile = ".:53 {\n    health\n    ready\n    whoami\n}\n";
  const patch = { target: "corednsdeployment", patch: { spec: { replicas: 1 } } };
  editSpec(lab, () => Object.assign(spec, { dns: { corefile }, patches: [...(spec.patches ?? []), patch] }), spec);
  await up(lab);
  expect((await kubectl(lab, "get", "-n", "kube-system", "configmap/coredns")).data.Corefile).toBe(corefile);
  expect((await kubectl(lab, "get", "-n", "kube-system", "deployment/coredns")).spec.replicas).toBe(1);
  await expectClean(lab);
});

test("while the registry is down, a restore resets nothing until the check that would stop pulumi up is waived", async () => {
  await registry.stop();
  expect((await airlock(lab, ["restore", "--from", "keys.tgz", "--yes"])).output).toMatch(
    /cannot reach the mirror at 10.77.0.1:8443, so nothing was changed[\s\S]*add mirror to ignoreHostChecks/,
  );
  editSpec(lab, () => Object.assign(spec, { ignoreHostChecks: ["mirror"] }), spec);
  expect(await airlockSucceeds(lab, ["restore", "--from", "keys.tgz", "--yes"])).toContain("is restored");
});
