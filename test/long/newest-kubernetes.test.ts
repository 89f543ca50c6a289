import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { installPlugins } from "../lab/operator/plugins";
import { checkPods } from "../lab/pods";
import { builtVersions } from "../lab/programs";
import { kubeRouterManifest } from "../lab/upstream/kube-router";
import { machinePackages } from "../lab/upstream/runtimes";
import { eventually } from "../lab/wait";
import { carryTo, expectToSurviveReboot } from "../support/machine";
import {
  airlock,
  airlockSucceeds,
  apply,
  editSpec,
  expectClean,
  expectKnownApis,
  expectReady,
  fails,
  kubectl,
  on,
  preview,
  readNote,
  up,
  writeNote,
} from "../support/stack";

// What people run today: the newest Kubernetes with its own etcd and CoreDNS, containerd 2.3, someone else's pod network,
// and a worker with a kernel of its own. The tests run in order, on one cluster.

const VERSION = builtVersions.at(-1);
const NODES = ["cp1", "w1", "w2"];
let lab: Lab;
let spec: Spec;
const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, spec);

beforeAll(async () => {
  lab = await Lab.start({
    name: "newest",
    hosts: ["mirror", ...NODES],
    kubernetesVersion: VERSION,
    machines: { w2: "debian" },
    unhurried: true,
  });
  await installPlugins(lab.home);
  writeFileSync(join(lab.folder, "kube-router.yaml"), await kubeRouterManifest());
  spec = { ...lab.spec(), addons: [{ name: "kube-router", manifest: "./kube-router.yaml", timeout: 900 }] };
  await carryTo(spec, "w2", "debian");
  lab.writeSpec(spec);
  await lab.bundle();
}, 90 * 60_000);
afterAll(() => lab?.down());

test("a pod network beside the bridge is refused for a new cluster, with the fix", async () => {
  expect(await fails(lab, ["preview"])).toMatch(/the add-on kube-router is a pod network[\s\S]*set network.cni: none/);
});

test("pulumi up builds it from the bundle, and pods talk across nodes", async () => {
  edit(() => Object.assign(spec, { network: { cni: "none" } }));
  await up(lab);
  await expectReady(lab, NODES);
  expect(await checkPods(lab)).toHaveLength(6);
  const { nodeInfo } = (await kubectl(lab, "get", "node/w2")).status;
  expect(nodeInfo).toMatchObject({
    kubeletVersion: `v${VERSION}`,
    containerRuntimeVersion: expect.stringMatching(/2\.3\.\d+$/),
  });
  expect(await on(lab, "w2", "stat -fc %T /sys/fs/cgroup; ip route")).toMatch(
    /^cgroup2fs[\s\S]*via 10.77.0.21 .*proto (17|zebra)/,
  );
  expect(await on(lab, "cp1", "/proc/$(pgrep -x etcd)/exe --version")).toContain("3.7.0");
  expect(await lab.must(["kubectl", "logs", "-n", "kube-system", "deployment/coredns"])).toContain("CoreDNS-1.14.6");
});

test("charts are shown the APIs that this API server has", async () => {
  await expectKnownApis(lab, VERSION);
});

test("its network policies are enforced", async () => {
  const { podIP } = (await kubectl(lab, "get", "pod/web-w2", "-n", "lab-check")).status;
  const call = async () =>
    (
      await lab.run([
        "kubectl",
        "exec",
        "-n",
        "lab-check",
        "web-w1",
        "--",
        "timeout",
        "5",
        "wget",
        "-qO-",
        `http://${podIP}:8080`,
      ])
    ).stdout.trim();
  expect(await call()).toBe("w2");
  const metadata = { name: "closed", namespace: "lab-check" };
  await apply(lab, { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata, spec: { podSelector: {} } });
  await eventually("the call to be dropped", 120, async () => expect(await call()).toBe(""));
  await lab.must(["kubectl", "delete", "networkpolicy/closed", "-n", "lab-check"]);
  await eventually("the call to pass again", 120, async () => expect(await call()).toBe("w2"));
});

test("the preview is clean, the machine reboots, and the preview is clean again", async () => {
  await expectToSurviveReboot(lab, "w2");
  expect(await checkPods(lab)).toHaveLength(6);
});

test("CNI plugins that the pod network overwrites, as Calico's installer does, are not drift, but a missing one is", async () => {
  await on(
    lab,
    "w1",
    "cd /opt/cni/bin; for name in host-local loopback portmap; do cp $name new; echo theirs >> new; mv new $name; done",
  );
  await expectClean(lab);
  await on(lab, "w1", "rm /opt/cni/bin/bridge");
  expect(Object.keys((await preview(lab)).drift)).toEqual([expect.stringContaining("/opt/cni/bin/bridge")]);
  await up(lab);
  expect(await on(lab, "w1", "tail -c 7 /opt/cni/bin/portmap; test -x /opt/cni/bin/bridge")).toBe("theirs");
});

test("a worker that has left keeps nothing of any pod network, and joins again with no reboot", async () => {
  // What Flannel and Calico leave, by their source.
  await on(
    lab,
    "w1",
    `ip link add flannel.1 type vxlan id 1 dstport 8472; ip link set flannel.1 up; ip route add 10.244.200.0/24 dev flannel.1
     ip route add blackhole 10.244.201.0/26 proto bird; ip route add 10.244.202.0/26 via 10.77.0.11 proto 80
     iptables -N cali-INPUT; iptables -A INPUT -j cali-INPUT; iptables -t nat -N FLANNEL-POSTRTG; iptables -A INPUT -p tcp --dport 9 -j DROP`,
  );
  const [worker, ...others] = spec.workers;
  edit(() => Object.assign(spec, { workers: others }));
  await up(lab);
  const left = await on(lab, "w1", "ip route; ip -br link; iptables-save | grep -E '^(-A|:)'; ls /etc/cni/net.d");
  expect(left).not.toMatch(/10\.244\.|flannel|cali|kube/i);
  expect(left).toContain("--dport 9 -j DROP");
  edit(() => spec.workers.unshift(worker));
  await up(lab);
  expect(await checkPods(lab)).toHaveLength(6);
});

test("a backup restores", async () => {
  await writeNote(lab, "in the backup");
  expect(await airlockSucceeds(lab, ["backup", "--out", "newest.tgz"])).toContain("It was verified");
  await writeNote(lab, "after the backup");
  await airlockSucceeds(lab, ["restore", "--from", "newest.tgz", "--yes"]);
  expect(await readNote(lab)).toBe("in the backup");
  await expectReady(lab, NODES);
  expect(await checkPods(lab)).toHaveLength(6);
  await eventually("a clean preview", 120, () => expectClean(lab));
});

test("kube-proxy can be left out, and taken in again", async () => {
  const proxies = async () =>
    (await kubectl(lab, "get", "daemonsets,configmaps", "-n", "kube-system")).items.filter(
      ({ metadata }) => metadata.name === "kube-proxy",
    ).length;
  edit(() => Object.assign(spec, { disableKubeProxy: true }));
  await up(lab);
  expect(await proxies()).toBe(0);
  await eventually("a clean preview", 120, () => expectClean(lab));
  edit(() => delete spec.disableKubeProxy);
  await up(lab);
  expect(await proxies()).toBe(2);
});

test("with sudo-rs and uutils, images are staged, the reviewer's sudoers file is valid, and refusals get the right advice", async () => {
  await lab.install("w2", await machinePackages("debian", "sudo-rs", "rust-coreutils"));
  await lab.must(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", "reviewer"]);
  await on(
    lab,
    "w2",
    `for program in /usr/lib/cargo/bin/coreutils/* /usr/lib/cargo/bin/{sudo,visudo}; do ln -s $program /usr/local/sbin/; done
     ln -sf /usr/lib/cargo/bin/sudo /usr/bin/sudo; ctr -n k8s.io images list -q | grep /pause | xargs ctr -n k8s.io images remove`,
  );
  expect(await on(lab, "w2", "sudo --version 2>&1; realpath $(command -v cat)")).toMatch(
    /^sudo-rs .*\n\/usr\/bin\/coreutils$/,
  );
  edit(() =>
    Object.assign(spec, { drift: { reviewerKey: readFileSync(join(lab.folder, "reviewer.pub"), "utf8").trim() } }),
  );
  await up(lab);
  await on(lab, "w2", "visudo -c; ctr -n k8s.io images list -q | grep /pause:");
  await eventually("a clean preview", 120, () => expectClean(lab));
  await airlockSucceeds(lab, ["drift", "--key", "reviewer"]);

  await on(lab, "w2", "echo 'ops ALL=(ALL) ALL' > /etc/sudoers.d/ops; echo ops:right | chpasswd");
  const advice = async (sudoPassword?: string) => {
    edit(() => Object.assign(spec.workers[1].ssh, { sudoPassword }));
    return /w2: ops cannot run commands as root[\s\S]*?fix: +(.*)/.exec((await airlock(lab, ["doctor"])).output)?.[1];
  };
  expect([await advice(), await advice("wrong"), await advice("right")]).toEqual([
    "set ssh.sudoPassword",
    "correct ssh.sudoPassword",
    undefined,
  ]);
  await on(lab, "w2", "rm -f /etc/sudoers.d/ops");
  expect(await advice("right")).toMatch(/add "ops ALL=\(ALL\) ALL" to sudoers/);
});
