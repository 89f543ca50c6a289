import { createHash, randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { must } from "../lab/command";
import { Lab, type Spec } from "../lab/lab";
import { eventually } from "../lab/wait";
import {
  airlock,
  DESTROY,
  editSpec,
  expectClean,
  expectReady,
  fails,
  on,
  preview,
  startOf,
  succeeds,
  UP,
  up,
} from "../support/stack";
import { poolStack } from "./kubelets";

// The tests run in order, on one cluster. What needs a kernel of its own is in os-kernel.test.ts.

const HOSTS = ["mirror", "cp1", "w1"];
const BYTES = Buffer.concat([Buffer.from("\ufeffa\r\n\0'$(id)`\\"), randomBytes(100_000)]);
const SECRET = "marker-0f-the-secret-file";
const POLICY = "/etc/acme/site one/it's $HOME.conf";
const STATE = `find /etc /usr/local/share -type f -o -type l | grep -E 'acme|/hosts$|chrony|issue|motd|ca-cert|certs/airlock|airlock-os' | sort | xargs -d '\\n' -I{} sh -c 'stat -c "%N %a %U:%G" "$0"; [ -L "$0" ] || sha256sum "$0"' {}
ls -d /etc/acme /var/lib/airlock/os 2>&1 || true; sysctl -n net.core.somaxconn net.ipv4.ip_local_port_range; systemctl is-active chrony || true`;
let lab: Lab;
let good: Spec;
let untouched: string[];

const at = (name: string) => join(lab.folder, name);
const stateOfAll = () => Promise.all(HOSTS.map((host) => on(lab, host, STATE)));
const withOs = (edit: (spec: Spec) => unknown) => editSpec(lab, edit, structuredClone(good));
const pidOf = (host: string, program: string) => on(lab, host, `pgrep -x ${program}`);

beforeAll(async () => {
  lab = await Lab.start({ name: "os", hosts: [...HOSTS, "w2"], packages: ["ca-certificates", "chrony"] });
  writeFileSync(at("blob"), BYTES);
  const subject = ["-subj", "/CN=ntp.site", "-addext", "subjectAltName=DNS:ntp.site", "-days", "2"];
  await must([
    "openssl",
    "req",
    "-x509",
    "-newkey",
    "rsa:2048",
    "-nodes",
    ...subject,
    "-keyout",
    at("key.pem"),
    "-out",
    at("ca.pem"),
  ]);
  writeFileSync(at("ca.crt"), readFileSync(at("ca.pem"), "utf8").replaceAll("\n", "\r\n"));
  for (const host of HOSTS) await on(lab, host, "systemctl stop chrony; ln -sf /etc/issue.net /etc/motd");
  untouched = await stateOfAll();
  good = { ...lab.spec(), allowPools: true };
  good.workers.pop();
  good.os = {
    files: [
      { path: POLICY, content: "allow: none\n# no newline", mode: "0640", group: "ops" },
      { path: "/etc/acme/blob", source: "./blob", owner: "1234" },
      { path: "/etc/acme/token", content: SECRET, secret: true },
      { path: "/etc/issue", content: "Authorised use only\n" },
      { path: "/etc/motd", content: "Welcome\n" },
      // The lab's hosts share one clock, which none may set.
      { path: "/etc/systemd/system/chrony.service.d/lab.conf", content: "[Unit]\nConditionCapability=\n" },
      { path: "/etc/default/chrony", content: 'DAEMON_OPTS="-x"\n', restarts: ["chrony"] },
    ],
    sysctls: { "net.core.somaxconn": 5000, "net.ipv4.ip_local_port_range": "33000  60000" },
    trustedCaFiles: ["./ca.crt"],
    hostsEntries: { "ntp.site": lab.address("mirror") },
    timeServers: ["ntp.site"],
  };
  good.mirror.host.os = {
    files: [{ path: "/etc/chrony/conf.d/serve.conf", content: "allow\nlocal stratum 8\n", restarts: ["chrony"] }],
  };
  good.controlPlanes[0].os = {
    files: [{ path: "/etc/acme/scheduler.yaml", content: schedulerConfig(50), restarts: ["kube-scheduler"] }],
  };
  good.scheduler = {
    extraArgs: { config: "/etc/scheduler.yaml" },
    extraVolumes: [
      { name: "config", hostPath: "/etc/acme/scheduler.yaml", mountPath: "/etc/scheduler.yaml", pathType: "File" },
    ],
  };
  good.workers[0].os = { sysctls: { "net.core.somaxconn": 6000 } };
  good.startTimeout = 90;
  lab.writeSpec(good);
  await lab.bundle();
});
afterAll(() => lab?.down());

function schedulerConfig(percentage: number | string) {
  return `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: { kubeconfig: /etc/kubernetes/scheduler.conf }
percentageOfNodesToScore: ${percentage}
`;
}

test("what only a machine can tell is refused in the first preview, and changes nothing", async () => {
  withOs(({ os }) => {
    os.files.push(
      { path: "/etc/ssh", content: "" },
      { path: "/etc/acme/a", content: "", owner: "nobody2", restarts: ["rsyslgo"] },
    );
  });
  const output = await fails(lab, ["preview"]);
  expect(output).toMatch(/mirror: cannot set the file \/etc\/ssh of os.files\s+cause: a folder/);
  expect(output).toContain("the machine has no user nobody2");
  expect(output).toContain("the machine has no unit rsyslgo.service to restart");
  withOs(({ workers: [{ os }] }) => {
    os.sysctls["net.core.somaxcon"] = 1;
    os.files = [{ path: "/etc/systemd/system/kubelet.service.d/a.conf", content: "[Service]\nRestart=no\n" }];
  });
  const second = await fails(lab, ["preview"]);
  expect(second).toContain('w1: cannot set os.sysctls["net.core.somaxcon"]');
  expect(second).toMatch(/it overrides .*Restart of \/etc\/systemd\/system\/kubelet.service/);
  expect(await stateOfAll()).toEqual(untouched);
});

test("a new site gets all of its os, and each part works", async () => {
  lab.writeSpec(good);
  const output = await up(lab);
  await expectReady(lab, ["cp1", "w1"]);
  for (const host of HOSTS) {
    expect(await on(lab, host, "sha256sum < /etc/acme/blob")).toContain(
      createHash("sha256").update(BYTES).digest("hex"),
    );
    expect(await on(lab, host, "cd /etc/acme; stat -c '%a %u:%G' site*/* blob token; cat token")).toBe(
      `640 0:ops\n644 1234:root\n600 0:root\n${SECRET}`,
    );
    expect(await on(lab, host, "sysctl -n net.core.somaxconn")).toBe(host === "w1" ? "6000" : "5000");
    const verified = await lab.ssh(host, "openssl verify", { input: readFileSync(at("ca.pem")) });
    expect(verified.stdout).toContain("OK");
  }
  await eventually("w1 to follow the mirror's clock", 60, async () =>
    expect(await on(lab, "w1", "chronyc -n sources")).toMatch(new RegExp(`\\^[*+] ${lab.address("mirror")}`)),
  );
  expect(output + (await lab.must(["pulumi", "stack", "export"]))).not.toContain(SECRET);
  expect(await lab.must(["airlock", "plan", "cluster.yaml"])).not.toContain(SECRET);
  await expectClean(lab);
});

test("each part shows as drift, and is repaired", async () => {
  const before = await stateOfAll();
  await on(
    lab,
    "w1",
    `cd /etc/acme; sed -i s/none/all/ site*/*; chmod 600 blob; echo ${SECRET}2 > token; rm /etc/issue
sysctl -qw net.core.somaxconn=128; sed -i '1i 10.9.9.9 ntp.site' /etc/hosts
echo 'net.core.somaxconn = 1' > /etc/sysctl.d/zzz.conf`,
  );
  await on(
    lab,
    "mirror",
    "rm /usr/local/share/ca-certificates/*; update-ca-certificates --fresh; systemctl stop chrony",
  );
  await on(lab, "cp1", "sed -i /ntp.site/d /etc/chrony/chrony.conf");
  const { drift } = await preview(lab);
  expect(drift).toMatchObject({
    [`w1: ${POLICY} content`]: "line 1: (other text) => line 1: allow: none",
    "w1: /etc/acme/blob mode": "600 => 644",
    "w1: /etc/acme/token content": "(another secret) => (secret)",
    "w1: /etc/issue": "(missing) => present",
    "w1: sysctl net.core.somaxconn": "128 => 6000",
    "w1: /etc/sysctl.d/zzz.conf net.core.somaxconn": "1 => 6000",
    "w1: hosts entry ntp.site": `10.9.9.9 => ${lab.address("mirror")}`,
    "mirror: chrony.service": "not running => running",
    "cp1: /etc/chrony/chrony.conf Airlock's lines": "other ones => server ntp.site iburst",
  });
  expect(Object.keys(drift).filter((place) => place.startsWith("mirror: trusted CA"))).toHaveLength(1);
  const review = await airlock(lab, ["drift"]);
  expect([review.code, review.output.includes(SECRET)], review.output).toEqual([2, false]);
  await up(lab);
  await expectClean(lab);
  expect(await on(lab, "w1", "getent hosts ntp.site | head -n 1")).toContain(lab.address("mirror"));
  await on(lab, "w1", "sed -i /10.9.9.9/d /etc/hosts; rm /etc/sysctl.d/zzz.conf");
  expect(await stateOfAll()).toEqual(before);
});

test("a changed file restarts its static pod, and nothing else", async () => {
  const others = () =>
    Promise.all([pidOf("cp1", "kube-apiserver"), startOf(lab, "cp1", "kubelet"), startOf(lab, "cp1", "chrony")]);
  const [scheduler, before] = [await pidOf("cp1", "kube-scheduler"), await others()];
  good.controlPlanes[0].os.files[0].content = schedulerConfig(60);
  lab.writeSpec(good);
  expect(await succeeds(lab, ["preview"])).toContain("1. cp1: control plane pod restart");
  await up(lab);
  const now = await pidOf("cp1", "kube-scheduler");
  expect(now).not.toBe(scheduler);
  expect(await on(lab, "cp1", `cat /proc/${now}/root/etc/scheduler.yaml`)).toContain(": 60");
  expect(await others()).toEqual(before);
});

test("a file that breaks its static pod is rolled back", async () => {
  withOs(({ controlPlanes: [{ os }] }) => Object.assign(os.files[0], { content: schedulerConfig("many") }));
  const output = await fails(lab, UP);
  expect(output).toMatch(/cp1: kube-scheduler keeps exiting.* was rolled back, and it is healthy again/);
  expect(output).toContain("percentageOfNodesToScore");
  lab.writeSpec(good);
  await expectClean(lab);
});

test("a file that locks SSH out is rolled back on the first node, and never reaches the second", async () => {
  const file = { path: "/etc/ssh/sshd_config.d/a.conf", content: "AllowUsers nobody\n", restarts: ["ssh"] };
  withOs(({ controlPlanes, workers }) => {
    for (const { os } of [...controlPlanes, ...workers]) os.files = [...(os.files ?? []), file];
  });
  const starts = () => Promise.all(["cp1", "w1"].map((host) => startOf(lab, host, "ssh")));
  const before = await starts();
  const output = await fails(lab, UP);
  expect(output).toContain("it no longer takes a new SSH login. The change to its os was rolled back");
  expect((await starts()).filter((start, index) => start !== before[index])).toHaveLength(1);
  lab.writeSpec(good);
  await expectClean(lab);
});

test("a setting that cuts a machine off is rolled back by the machine itself", async () => {
  const walled = withOs(({ workers: [{ os }] }) => {
    os.files = [
      { path: "/etc/systemd/system/wall.service", content: WALL },
      { path: "/etc/acme/wall", content: "", restarts: ["wall"] },
    ];
  });
  await up(lab);
  await on(lab, "w1", "systemctl start wall");
  editSpec(lab, ({ workers: [{ os }] }) => Object.assign(os.files[1], { content: "-P INPUT DROP" }), walled);
  expect(await fails(lab, UP)).toContain("The machine rolls the change back by itself, 180 s after it began");
  await eventually("w1 to be back", 240, async () => expect(await on(lab, "w1", "wc -c < /etc/acme/wall")).toBe("0"));
  await expectReady(lab, ["cp1", "w1"]);
  lab.writeSpec(good);
  await up(lab);
  await expectClean(lab);
  expect(await on(lab, "w1", "systemctl is-active wall || true")).toBe("inactive");
});

const WALL = `[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'iptables -P INPUT ACCEPT; xargs -r iptables < /etc/acme/wall'
`;

test("a pool's os comes under the machine's own, and goes without it", async () => {
  const { stack, configure } = await poolStack(lab, ["w2"]);
  await up(lab);
  const file = (name: string, content: string) => ({ path: `/etc/acme/${name}`, content });
  const own = { os: { files: [file("a", "own")] } };
  const files = () => on(lab, "w2", "grep -r . /etc/acme 2>&1 | sort");
  configure({ os: { files: [file("a", "pool"), file("b", "pool")] } }, own);
  await up(stack);
  expect(await files()).toBe("/etc/acme/a:own\n/etc/acme/b:pool");
  await expectClean(stack);
  await on(lab, "w2", "rm /etc/acme/b");
  expect(await preview(stack)).toEqual({
    steps: ["read organization/airlock-cluster/dev", "update line-w2"],
    drift: { "w2: /etc/acme/b": "(missing) => present" },
  });
  configure({}, own);
  await up(stack);
  expect(await files()).toBe("/etc/acme/a:own");
  await expectClean(stack);
  await succeeds(stack, DESTROY);
  expect(await files()).toContain("No such file");
});

test("what leaves the spec is put back as it was, with the cluster running and at a destroy", async () => {
  withOs((spec) => {
    spec.controlPlanes[0].os = { ...spec.os, files: [...spec.os.files, ...spec.controlPlanes[0].os.files] };
    for (const holder of [spec, spec.mirror.host, spec.workers[0]]) holder.os = undefined;
  });
  await up(lab);
  await expectClean(lab);
  const [mirror, , worker] = await stateOfAll();
  expect([mirror, worker]).toEqual([untouched[0], untouched[2]]);
  await succeeds(lab, DESTROY);
  expect(await stateOfAll()).toEqual(untouched);
});
