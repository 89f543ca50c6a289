import { readdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { Lab } from "../lab/lab";
import { scriptsFolder } from "../lab/operator/shellcheck";
import { checkPods } from "../lab/pods";
import { eventually } from "../lab/wait";
import { HOSTS, NODES, testMainJob } from "../support/main-job";
import {
  DESTROY,
  diskState,
  editSpec,
  expectClean,
  expectReady,
  fails,
  kubectl,
  on,
  plannedPods,
  succeeds,
  systemPods,
  UP,
  up,
} from "../support/stack";

// One cluster's life. The tests run in order, each from where the last one ended.

let lab: Lab;
const everywhere = <T>(work: (host: string) => Promise<T>, hosts = HOSTS) => Promise.all(hosts.map(work));

beforeAll(async () => {
  lab = await Lab.start({ name: "life", hosts: HOSTS, pulumi: "oldest", unhurried: true });
  await on(lab, "w2", "rm /usr/bin/curl");
  await lab.bundle();
});
afterAll(() => lab?.down());

test("a bad spec lists every problem, and a stale lock what it lacks, before any host is touched", async () => {
  const before = await everywhere((host) => diskState(lab, host));
  editSpec(lab, (spec) => {
    spec.workers[1] = { name: "w1", adress: "10.77.0.22" };
    spec.images.pullPolicy = "never";
  });
  const output = await fails(lab, UP);
  expect(output).toMatch(/workers\[1\]\.adress \(line \d+\): unknown key; did you mean "address"\?/);
  expect(output).toMatch(/workers\[1\]\.name .*another node has the name w1/);
  expect(output).toMatch(/images\.pullPolicy .*did you mean "Never"\?/);
  expect(output).not.toContain("    at ");

  editSpec(lab, (spec) => spec.images.extra.push("nginx:1.27"));
  expect(await fails(lab, UP)).toMatch(/lacks docker.io\/library\/nginx:1.27\s+fix: +run `airlock bundle create`/);
  expect(await everywhere((host) => diskState(lab, host))).toEqual(before);
});

test("a refused login stops a preview, and names the host and the cause", async () => {
  editSpec(lab, (spec) => Object.assign(spec.workers[0], { ssh: { user: "nobody" } }));
  expect(await fails(lab, ["preview"])).toMatch(
    /w1: the login as nobody at 10.77.0.21 was refused\s+cause: the server did not accept the key/,
  );
});

test("a failed kubeadm init names the host and the check, and stays in the state to be finished", async () => {
  editSpec(lab, (spec) => Object.assign(spec, { ignoreHostChecks: ["ports"] }));
  await on(lab, "cp1", "systemd-run --unit squatter /usr/sbin/sshd -D -p 6443");
  const output = await fails(lab, UP);
  expect(output).toMatch(/cp1: kubeadm init failed\s+cause: preflight check Port-6443: Port 6443 is in use/);
  const { deployment } = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  expect(deployment.resources.find(({ type }) => type === "airlock:index:Cluster").initErrors[0]).toContain(
    "Port-6443",
  );
  await on(lab, "cp1", "systemctl stop squatter");
  lab.writeSpec(lab.spec());
});

testMainJob(() => lab);

test("each program has left the operator's machine once, and the nodes have fetched it with curl or wget", async () => {
  expect((await lab.bytesSent()) / (await lab.bundleSize())).toBeLessThan(1.1);
});

test("each node has its name from the spec, in its certificate too, and its stated address", async () => {
  for (const { metadata, status } of (await kubectl(lab, "get", "nodes")).items) {
    expect(await on(lab, metadata.name, "hostname")).not.toBe(metadata.name);
    expect(status.addresses).toContainEqual({ type: "InternalIP", address: lab.address(metadata.name) });
    const whoami = await on(
      lab,
      metadata.name,
      "kubectl --kubeconfig /etc/kubernetes/kubelet.conf auth whoami -o json",
    );
    expect(JSON.parse(whoami).status.userInfo.username).toBe(`system:node:${metadata.name}`);
  }
});

test("CoreDNS answers at once that an outside name does not exist", async () => {
  const { stdout } = await lab.run([
    "kubectl",
    "exec",
    "-n",
    "lab-check",
    "web-w1",
    "--",
    "nslookup",
    "-type=a",
    "outside.test.",
  ]);
  expect(stdout).toContain("NXDOMAIN");
});

test("the mirror wants TLS and a login, and the login on a node cannot push", async () => {
  const ask = (port: number, options: string, path = "/v2/") =>
    on(
      lab,
      "w1",
      `curl -so /dev/null -w '%{http_code}' --cacert /etc/containerd/certs.d/*/airlock.crt ${options} https://${lab.address("mirror")}:${port}${path}`,
    );
  const login = `-H "Authorization: $(grep -om1 'Basic [^"]*' /etc/containerd/certs.d/docker.io/hosts.toml)"`;
  const upload = "/v2/registry.k8s.io/pause/blobs/uploads/";
  expect(await ask(5000, "")).toBe("401");
  expect(await ask(5000, login)).toBe("200");
  expect(await ask(5000, `${login} -X POST`, upload)).toBe("405");
  expect(await ask(5001, `${login} -X POST`, upload)).toBe("401");
});

test("a key given as a plain string, the kubeconfig and the mirror's credentials are secrets in state and output", async () => {
  const privateKey = readFileSync(lab.privateKeyFile, "utf8");
  editSpec(lab, (spec) => Object.assign(spec.ssh, { privateKeyFile: undefined, privateKey }));
  await on(
    lab,
    "w1",
    "sed -i 's/Basic [^\"]*/Basic b3RoZXI6c2VjcmV0LXZhbHVl/' /etc/containerd/certs.d/docker.io/hosts.toml",
  );
  const printed =
    (await succeeds(lab, ["preview", "--json"])) + (await succeeds(lab, ["up", "--yes", "--diff", "--show-sames"]));
  const state = await lab.must(["pulumi", "stack", "export"]);
  // A login that has become a secret replaces nothing.
  expect(printed).not.toMatch(/"op": "(replace|delete)/);

  const open = JSON.parse(await lab.must(["pulumi", "stack", "export", "--show-secrets"])).deployment.resources;
  const { outputs } = open.find(({ type }) => type === "airlock:index:MirrorCredentials");
  const made = ["pullPassword", "pushPassword", "pullHash", "pushHash", "caKey", "serverKey"].map((key) =>
    JSON.parse(outputs[key].plaintext),
  );
  const kubeconfig = parse(await lab.must(["pulumi", "stack", "output", "kubeconfig", "--show-secrets"]));
  const secrets = [
    privateKey,
    ...made,
    kubeconfig.users[0].user["client-key-data"],
    btoa(`airlock-pull:${made[0]}`),
    "b3RoZXI6c2VjcmV0LXZhbHVl",
  ];
  expect(JSON.stringify(open)).toContain(privateKey.split("\n")[2]);
  for (const secret of secrets.map((text) => text.split("\n")[2] ?? text))
    expect(printed + state).not.toContain(secret);
  expect((await kubectl(lab, "get", "secrets", "-n", "kube-system")).items).toEqual([]);
  lab.writeSpec(lab.spec());
});

test("a preview needs no bundle, and the order of a list is no change", async () => {
  const bundle = join(lab.folder, "life.bundle");
  renameSync(bundle, `${bundle}.moved`);
  editSpec(lab, (spec) => Object.assign(spec, { bundle: "elsewhere.tar" }).workers.reverse());
  await expectClean(lab);
  renameSync(`${bundle}.moved`, bundle);
  lab.writeSpec(lab.spec());
});

test("routes that the host's own network service drops come back by themselves", async () => {
  await on(lab, "w1", "ip route flush proto 240; ip route flush proto 241");
  await eventually("the routes", 45, async () => {
    expect(await on(lab, "w1", "ip route")).toMatch(/10.96.0.0\/12 dev eth0[\s\S]*10.244.2.0\/24 via/);
  });
});

test("after a power cut of every host, with the mirror staying off, the cluster works and has not drifted", async () => {
  await everywhere((host) => lab.powerOff(host));
  const cut = Date.now();
  await everywhere((host) => lab.boot(host), NODES);
  await eventually("every system pod to have started again", 180, async () => {
    for (const { status } of (await kubectl(lab, "get", "pods", "-n", "kube-system")).items) {
      expect(Date.parse(status.containerStatuses[0].state.running.startedAt)).toBeGreaterThan(cut - 1000);
    }
  });
  await expectReady(lab, NODES);
  expect(await checkPods(lab)).toHaveLength(6);
  const output = await succeeds(lab, ["preview", "--expect-no-changes"]);
  expect(output).not.toContain("Drift");
  expect(output).toMatch(/warning: Not checked. mirror: cannot reach 10.77.0.5 on port 22\s+cause: no machine answers/);
});

test("a host that cannot be reached survives a refresh, and is an error under strict", async () => {
  await succeeds(lab, ["refresh", "--yes", "--expect-no-changes"]);
  editSpec(lab, (spec) => Object.assign(spec, { strict: true }));
  expect(await fails(lab, ["preview"])).toContain("error: mirror: cannot reach 10.77.0.5");
  lab.writeSpec(lab.spec());
  await lab.boot("mirror");
  await expectClean(lab);
});

test("destroy empties the hosts, and sets the cluster's keys and data aside", async () => {
  const said = await succeeds(lab, DESTROY);
  expect(said).toMatch(/cp1: reset; its keys and any etcd data are in \/var\/lib\/airlock\/set-aside/);
  const [, folder] = /A last snapshot of etcd and the cluster's keys is in cp1:(\S+)\./.exec(said) ?? [];
  expect(await on(lab, "cp1", `cd ${folder}; sha256sum --check SHA256SUMS`)).toContain("etcd.db: OK");
  for (const host of HOSTS) {
    const left = await on(
      lab,
      host,
      `find /usr/local/bin /usr/local/lib /opt /etc/airlock /etc/kubernetes /etc/containerd /etc/cni /var/lib/etcd /var/lib/airlock/{stamps,store} -type f 2>/dev/null || true
       ps -eo comm | grep -E 'kube|containerd|etcd|registry|httpd|coredns' || true
       iptables-save | grep -E 'KUBE|CNI|airlock' || true; ip route | grep -v '^10.77' || true`,
    );
    expect(left, host).toBe("");
  }
  await on(lab, "cp1", "cd /var/lib/airlock/set-aside; ls */kubernetes/pki/ca.key */etcd/member/snap/db");
});

test("up after destroy works on the same hosts, and under Never no pod needs the mirror", async () => {
  editSpec(lab, (spec) => Object.assign(spec.images, { pullPolicy: "Never" }));
  await up(lab);
  await expectClean(lab);
  await lab.powerOff("mirror");
  await expectReady(lab, NODES);
  expect(await systemPods(lab)).toEqual(await plannedPods(lab, "Never"));
  expect(await checkPods(lab, { pullPolicy: "Never" })).toHaveLength(6);
});

test("the scripts that ran on the hosts were recorded for ShellCheck", () => {
  expect(readdirSync(scriptsFolder(lab.home)).length).toBeGreaterThan(50);
});
