import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { must } from "../lab/command";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { debianPackages } from "../lab/upstream/runtimes";
import { crio, docker, withOtherRuntimes } from "../support/runtimes";
import { DESTROY, expectClean, fails, on, preview, succeeds, up } from "../support/stack";

// One node on each runtime, of which containerd and Docker are the host's own. The tests run in order.

const NODES = ["cp1", "w1", "w2"];
const OWN_CONFIG = "runtime-endpoint: unix:///run/old.sock\ntimeout: 7";

let lab: Lab;
let spec: Spec;
let stack: string;
const PROGRAMS = "containerd|crio|dockerd|cri-dockerd|kubelet|etcd|kube-apiserver|kube-proxy";
const processes = () => Promise.all(NODES.map((host) => on(lab, host, `pgrep -lx '${PROGRAMS}'`)));
const ownCrictl = () => on(lab, "w1", "readlink /usr/local/bin/crictl; cat /etc/crictl.yaml");

beforeAll(async () => {
  lab = await Lab.start({ name: "decommission", hosts: ["mirror", ...NODES] });
  spec = await withOtherRuntimes(lab, "w1", "w2");
  await lab.install("cp1", await debianPackages("containerd"));
  await lab.install("w1", await debianPackages("conmon"));
  spec.carry = { packages: await debianPackages("docker.io") };
  spec.drift = { reviewerKey: readFileSync(`${lab.privateKeyFile}.pub`, "utf8").trim() };
  Object.assign(spec.controlPlanes[0], { packages: [], runtime: { ...spec.runtime, source: "host" } });
  Object.assign(spec.workers[0], { packages: [], runtime: crio });
  Object.assign(spec.workers[1], { runtime: docker });
  lab.writeSpec(spec);
  await lab.bundle();
  await on(lab, "w1", `ln -s /bin/true /usr/local/bin/crictl; echo '${OWN_CONFIG}' > /etc/crictl.yaml`);

  // The lock as a release without crictl wrote it.
  const file = join(lab.folder, "decommission.lock.json");
  const lock = JSON.parse(readFileSync(file, "utf8"));
  lock.binaries = lock.binaries.filter(({ name }) => name !== "crictl");
  writeFileSync(file, `${JSON.stringify(lock, null, 2)}\n`);
  await lab.bundle();
  await up(lab);
  await checkPods(lab);
  ({ stack } = JSON.parse(await on(lab, "cp1", "cat /var/lib/airlock/stamps/runtime.json")));
});
afterAll(() => lab?.down());

describe("crictl", () => {
  test("is added to a running cluster with nothing restarted, and answers on every runtime", async () => {
    expect(await ownCrictl()).toBe(`/bin/true\n${OWN_CONFIG}`);
    const before = await processes();
    await lab.withUpstream(() =>
      must([process.execPath, join(lab.home, "bin/airlock"), "bundle", "create", "--update", "crictl"], {
        cwd: lab.folder,
      }),
    );
    expect(await up(lab)).not.toContain("draining");
    expect(await processes()).toEqual(before);
    for (const host of NODES) {
      const { stdout, stderr } = await lab.ssh(host, "crictl ps; crictl images");
      expect([host, stdout, stderr]).toEqual([host, expect.stringMatching(/Running +kube-proxy[\s\S]*pause/), ""]);
    }
    expect(await on(lab, "w1", "cat /etc/crictl.yaml")).toContain("timeout: 7");
    await expectClean(lab);
  });

  test("is reviewed, and repaired with no bundle", async () => {
    await on(
      lab,
      "cp1",
      "rm /usr/local/bin/crictl; sed -i 's|^runtime-endpoint.*|runtime-endpoint: x|' /etc/crictl.yaml",
    );
    expect(Object.keys((await preview(lab)).drift).sort()).toEqual([
      "cp1: /etc/crictl.yaml runtime-endpoint",
      "cp1: /usr/local/bin/crictl",
    ]);
    await lab.must(["mv", spec.bundle, "away"]);
    await up(lab).finally(() => lab.must(["mv", "away", spec.bundle]));
    await on(lab, "cp1", "crictl pods");
  });
});

describe("decommissioning", () => {
  test("that names another stack resets nothing", async () => {
    const before = await processes();
    expect(await fails(lab, DESTROY, { AIRLOCK_DECOMMISSION: "other/site" })).toContain(`and this is ${stack}`);
    await succeeds(lab, ["preview", "--expect-no-changes"]);
    expect(await processes()).toEqual(before);
  });

  test("removes keys, data, images, logs and users, keeps what is the host's, and lists it", async () => {
    await on(
      lab,
      "cp1",
      `mkdir -p /var/volume /var/nas '/var/log/pods/a b/volume' /var/lib/airlock/snapshots/old; echo mine | tee /var/volume/file /var/nas/file
       echo key > /var/lib/airlock/snapshots/old/ca.key; ln -s /var/nas /var/log/kubernetes; ln -s /var/nas /var/lib/airlock/snapshots/link
       mount --bind /var/volume '/var/log/pods/a b/volume'`,
    );
    await on(lab, "w2", "tar -cT /dev/null | docker import - own/tool:1");
    const said = await succeeds(lab, DESTROY, { AIRLOCK_DECOMMISSION: stack });
    console.log(said.slice(said.indexOf("Diagnostics")));

    expect(said).toContain("cp1: no last snapshot is taken");
    for (const line of [
      "/var/log/pods/a b",
      "/var/log/kubernetes, a link to /var/nas",
      "the image docker.io/own/tool:1",
    ])
      expect.soft(said).toContain(line);
    expect.soft(await on(lab, "cp1", "cat /var/volume/file /var/nas/file")).toBe("mine\nmine");
    expect.soft(await ownCrictl()).toBe(`/bin/true\n${OWN_CONFIG}`);
    expect.soft(await on(lab, "w2", "docker ps -aq; docker images --format '{{.Repository}}'")).toBe("own/tool");
    expect.soft(await on(lab, "cp1", "ctr -n k8s.io images list --quiet")).not.toMatch(/kube|etcd|pause|airlock/);
    for (const host of ["mirror", ...NODES]) {
      const left = await on(
        lab,
        host,
        `find /etc /var /usr/local /opt -name '*airlock*'; grep airlock /etc/passwd /etc/group || true
         find /etc/kubernetes /var/lib/{etcd,kubelet,containers} /var/log/{pods,containers} /usr/local/bin -type f ! -path '*/a b/*' 2>/dev/null || true
         grep -rlsI 'PRIVATE KEY-' /etc /var /root /run --exclude-dir=ssh --devices=skip || true`,
      );
      expect.soft(left, host).toBe("");
    }
  });
});
