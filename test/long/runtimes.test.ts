import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { innerAddresses } from "../lab/hosts/network";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { criDockerdTarball, debianPackages } from "../lab/upstream/runtimes";
import { eventually } from "../lab/wait";
import { crio, DAEMON, docker, withOtherRuntimes } from "../support/runtimes";
import {
  DESTROY,
  editSpec,
  expectClean,
  fails,
  kubectl,
  on,
  preview,
  startOf,
  succeeds,
  UP,
  up,
} from "../support/stack";

// The tests of each group run in order, each from where the last one ended.

let lab: Lab;
let spec: Spec;

const names = (files: string[]) => files.map((file) => file.split("/").at(-1));
const runtimesOf = async () =>
  (await kubectl(lab, "get", "nodes")).items.map(({ status }) => status.nodeInfo.containerRuntimeVersion.split(":")[0]);

describe("one cluster on the host's own containerd, CRI-O and Docker", () => {
  const CONFIG = `version = 2
root = "/var/lib/moved"
disabled_plugins = ["io.containerd.grpc.v1.cri"]
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.gpu]
runtime_type = "io.containerd.runc.v2"
`;
  const MIRRORS =
    '[plugins."io.containerd.grpc.v1.cri".registry.mirrors."docker.io"]\nendpoint = ["https://old.test"]\n';
  const PROXY = "10.77.0.5:5000/registry.k8s.io/kube-proxy:v1.34.3";
  const mirroredBusybox = () => `10.77.0.5:5000/docker.io/library/${lab.busybox}`;
  const configure = (input: string) =>
    lab.ssh("cp1", "cat > /etc/containerd/config.toml; systemctl restart containerd", { input });

  beforeAll(async () => {
    lab = await Lab.start({ name: "runtimes", hosts: ["mirror", "cp1", "w1", "w2"] });
    spec = await withOtherRuntimes(lab, "w1", "w2");
    await lab.install("cp1", await debianPackages("containerd"));
    await lab.install("w1", await debianPackages("conmon"));
    spec.carry = { packages: await debianPackages("docker.io") };
    Object.assign(spec.controlPlanes[0], { packages: [], runtime: { ...spec.runtime, source: "host" } });
    Object.assign(spec.workers[0], { packages: [], runtime: crio });
    Object.assign(spec.workers[1], { runtime: docker });
    lab.writeSpec(spec);
    await lab.bundle();
  });
  afterAll(() => lab?.down());

  test("inline mirrors in the host's config are refused before any restart", async () => {
    await configure(CONFIG + MIRRORS);
    expect(await fails(lab, ["preview"])).toMatch(
      /cp1: the host check "runtime" failed\s+cause: .*registry.mirrors.*\s+fix: +move it to/,
    );
    await configure(CONFIG);
  });

  test("a package that lacks a dependency is named, and nothing of it is installed", async () => {
    const packages = names(spec.carry.packages).filter((name) => !name.startsWith("runc"));
    editSpec(lab, (edited) => Object.assign(edited.workers[1], { packages }), structuredClone(spec));
    expect(await fails(lab, UP)).toMatch(/w2: cannot install [\s\S]*Depends: runc[\s\S]*carry.packages/);
    await on(lab, "w2", "test ! -e /usr/bin/docker");
    lab.writeSpec(spec);
  });

  test("pods on each runtime reach each other, under the image's upstream name", async () => {
    await up(lab);
    expect(await runtimesOf()).toEqual(["containerd", "cri-o", "docker"]);
    expect(await checkPods(lab)).toHaveLength(6);
    await expectClean(lab);
  });

  test("each runtime runs with the policy's pause image and the systemd driver, and keeps its other settings", async () => {
    const pause = "10.77.0.5:5000/registry.k8s.io/pause:3.10.1";
    const dump = await on(lab, "cp1", "containerd config dump");
    for (const part of [
      `sandbox_image = "${pause}"`,
      "SystemdCgroup = true",
      'root = "/var/lib/moved"',
      "runtimes.gpu",
      "disabled_plugins = []",
    ])
      expect(dump).toContain(part);
    const running = await on(lab, "w1", "crio status config");
    for (const part of [`pause_image = "${pause}"`, 'cgroup_manager = "systemd"']) expect(running).toContain(part);
    expect(running).toMatch(/pinned_images = \[.*kube-proxy/);
    expect(await on(lab, "w2", "ps -o args -C cri-dockerd")).toContain(`--pod-infra-container-image=${pause}`);
    expect(await on(lab, "w2", "docker info --format '{{.CgroupDriver}} {{.DockerRootDir}}'")).toBe(
      "systemd /var/lib/moved",
    );
  });

  test("a kubelet on CRI-O or Docker pulls from the mirror with the node's login", async () => {
    expect(await checkPods(lab, { pullPolicy: "Always", image: mirroredBusybox() })).toHaveLength(6);
    await expectClean(lab);
  });

  test("drift in CRI-O and Docker is named and repaired", async () => {
    await on(
      lab,
      "w1",
      `printf '[crio.image]\\npause_image = "other.test/pause:1"\\n' > /etc/crio/crio.conf.d/zz.conf; systemctl restart crio`,
    );
    await on(lab, "w2", `docker tag ${lab.busybox} ${PROXY}; sed -i 's/=systemd/=cgroupfs/' /etc/docker/daemon.json`);
    expect(Object.keys((await preview(lab)).drift).sort()).toEqual([
      "w1: /etc/crio/crio.conf.d/zz.conf crio.image.pause_image",
      "w2: /etc/docker/daemon.json exec-opts",
      `w2: image ${PROXY}`,
    ]);
    await up(lab);
    await expectClean(lab);
    expect(await on(lab, "w1", "crio status config")).not.toContain("other.test");
  });

  test("a workload's image that is wrong on Docker is one resource's finding, not two", async () => {
    await on(lab, "w2", `docker tag ${PROXY} ${mirroredBusybox()}`);
    const { steps, drift } = await preview(lab);
    expect(Object.keys(drift)).toEqual([`w2: image ${mirroredBusybox()}`]);
    expect(steps).toEqual([expect.stringMatching(/^update .*-w2$/)]);
    await up(lab);
    await expectClean(lab);
  });

  test("a config that the runtime refuses restarts nothing, and one that it cannot start on is rolled back", async () => {
    const started = await startOf(lab, "cp1", "containerd");
    editSpec(
      lab,
      (edited) => Object.assign(edited.controlPlanes[0].runtime.settings, { oom_score: "high" }),
      structuredClone(spec),
    );
    expect(await fails(lab, UP)).toContain("cp1: containerd refuses its new config, so nothing was changed");
    expect(await startOf(lab, "cp1", "containerd")).toBe(started);

    editSpec(
      lab,
      (edited) => Object.assign(edited.workers[0].runtime.settings.crio, { storage_driver: "nonesuch" }),
      structuredClone(spec),
    );
    expect(await fails(lab, UP)).toMatch(
      /w1: (CRI-O refuses its new config|crio.service does not start, so its earlier config was put back)[\s\S]*nonesuch/,
    );

    editSpec(
      lab,
      (edited) => Object.assign(edited.workers[1].runtime, { settings: { "storage-driver": "nonesuch" } }),
      structuredClone(spec),
    );
    expect(await fails(lab, UP)).toMatch(
      /w2: docker.service does not start, so its earlier config was put back[\s\S]*driver/,
    );
    await on(lab, "w2", "systemctl is-active docker cri-docker; ! grep nonesuch /etc/docker/daemon.json");
    lab.writeSpec(spec);
    await up(lab);
    await expectClean(lab);
  });

  test("the storage of CRI-O and Docker moves after a drain, and so does a repair that moves it back", async () => {
    const proxies = () => Promise.all(["w1", "w2"].map((host) => on(lab, host, "pgrep -cx kube-proxy")));
    editSpec(
      lab,
      (edited) => {
        edited.workers[0].runtime.settings.crio.root = "/var/lib/moved/crio";
        edited.workers[1].runtime.settings = { "data-root": "/var/lib/moved/again" };
      },
      structuredClone(spec),
    );
    const said = await up(lab);
    for (const host of ["w1", "w2"]) expect(said).toContain(`draining ${host}`);
    await eventually("one kube-proxy on each", 90, async () => expect(await proxies()).toEqual(["1", "1"]));

    await on(lab, "w2", "sed -i s/again/by-hand/ /etc/docker/daemon.json; systemctl restart docker cri-docker");
    expect(await succeeds(lab, ["preview"])).toMatch(
      /daemon.json data-root\s+found: .*\s+wanted: .*\s+disturbs: drain/,
    );
    expect(await up(lab)).toContain("draining w2");
    await eventually("one kube-proxy on each", 90, async () => expect(await proxies()).toEqual(["1", "1"]));
    await eventually("a clean preview", 60, () => expectClean(lab));
  });

  test("a node cannot change its runtime in place", async () => {
    editSpec(lab, (edited) => Object.assign(edited.workers[0], { runtime: docker }), structuredClone(spec));
    expect(await fails(lab, ["preview"])).toContain("it was set up with CRI-O, and the spec says docker");
    lab.writeSpec(spec);
  });

  test("destroy gives the host's own runtimes their configs back", async () => {
    await succeeds(lab, DESTROY);
    expect(await on(lab, "cp1", "systemctl is-active -q containerd; cat /etc/containerd/config.toml")).toBe(
      CONFIG.trim(),
    );
    expect(JSON.parse(await on(lab, "w2", "systemctl is-active -q docker; cat /etc/docker/daemon.json"))).toEqual(
      DAEMON,
    );
    expect(await on(lab, "w1", "find /usr/local/bin /etc/crio /etc/airlock -type f")).toBe(
      "/etc/crio/crio.conf.d/zz.conf",
    );
  });
});

describe("a cluster on IPv6 alone with no mirror, on CRI-O and the host's own cri-dockerd", () => {
  // As the packages of cri-dockerd have them.
  const STOCK = `cd /usr/lib/systemd/system
printf '[Unit]\\nRequires=cri-docker.socket\\nAfter=docker.service\\n[Service]\\nType=notify\\nExecStart=/usr/bin/cri-dockerd --container-runtime-endpoint fd://\\n[Install]\\nWantedBy=multi-user.target\\n' > cri-docker.service
printf '[Socket]\\nListenStream=%%t/cri-dockerd.sock\\n' > cri-docker.socket
tar -xzC /usr/bin --strip-components 1; systemctl daemon-reload`;

  beforeAll(async () => {
    lab = await Lab.start({ name: "six", hosts: ["cp1", "w1"] });
    await lab.addInnerNetwork();
    spec = await withOtherRuntimes(lab, "cp1", "w1");
    await lab.install("w1", await debianPackages("docker.io"));
    await lab.ssh("w1", STOCK, { input: readFileSync(await criDockerdTarball()) });
    const podman = await debianPackages("podman");
    const inner = (host: string) => ({
      name: host,
      address: innerAddresses(host).v6,
      ssh: { host: lab.address(host) },
    });
    editSpec(
      lab,
      () =>
        Object.assign(spec, {
          mirror: undefined,
          carry: { packages: podman },
          network: { podCidr: "fd10:244::/56", serviceCidr: "fd10:96::/112" },
          controlPlanes: [{ ...inner("cp1"), runtime: crio, packages: names(podman), taints: [] }],
          workers: [{ ...inner("w1"), runtime: { ...docker, source: "host" }, packages: [] }],
        }),
      spec,
    );
    await lab.bundle();
    await lab.must(["ip", "address", "add", "fd78::1/64", "dev", "lab1", "nodad"]);
  });
  afterAll(() => lab?.down());

  test("images are loaded from the bundle, and pods reach each other and a Service", async () => {
    await up(lab);
    expect(await runtimesOf()).toEqual(["cri-o", "docker"]);
    expect((await checkPods(lab, { pullPolicy: "Never", nodes: ["cp1", "w1"] })).join()).toMatch(
      /reaches web-w1 at fd10:244:0:1:/,
    );
    expect(await on(lab, "w1", "ps -o args -C cri-dockerd")).toContain(
      "--pod-infra-container-image=registry.k8s.io/pause:3.10.1",
    );
    await expectClean(lab);
  });
});
