import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { freeAddress } from "../lab/hosts/network";
import { Lab, type Spec } from "../lab/lab";
import { builtVersions, defaultKubernetesVersion, kubernetesPrograms } from "../lab/programs";
import { newest } from "../lab/upstream/binaries";
import { eventually } from "../lab/wait";
import { describeKubeadm } from "../support/kubeadm";
import {
  apply,
  expectClean,
  fails,
  kubectl,
  on,
  plannedPods,
  readNote,
  succeeds,
  systemPods,
  up,
  writeNote,
} from "../support/stack";
import { deployShop, keepCalling, shopBudget } from "./web";

// From 1.34 to 1.37 on three control planes, with each version's own etcd and CoreDNS. The tests run in order.

const PLANES = ["cp1", "cp2", "cp3"];
const ETCDS = { "1.35": "3.6.6", "1.36": "3.6.8", "1.37": "3.7.0" };
let lab: Lab;
let spec: Spec;
let shop: string;

beforeAll(async () => {
  for (const version of builtVersions) await kubernetesPrograms(version);
}, 120 * 60_000);

for (const version of builtVersions) describeKubeadm(version);

describe("one cluster", () => {
  async function wanting(kubernetesVersion: string) {
    lab.writeSpec(await lab.atVersions({ kubernetesVersion }, spec));
    return lab.bundle();
  }

  beforeAll(async () => {
    lab = await Lab.start({
      name: "minors",
      hosts: ["mirror", ...PLANES, "w1"],
      containerd: newest.containerd,
      ownCoredns: true,
    });
    spec = { ...lab.spec(), virtualAddress: freeAddress };
    // The Service keeps a pod on one of the control planes while the worker is drained.
    for (const node of spec.controlPlanes) node.taints = [];
    await wanting(defaultKubernetesVersion);
    await up(lab);
    shop = await deployShop(lab);
    await apply(lab, shopBudget(1));
    await writeNote(lab, "from 1.34");
  });
  afterAll(() => lab?.down());

  test("on cgroup v1 the step to 1.35 is refused in preview, until the spec allows that", async ({ skip }) => {
    if ((await on(lab, "cp1", "stat -fc %T /sys/fs/cgroup")) !== "tmpfs") skip("this machine has cgroup v2");
    await wanting(builtVersions[0]);
    expect(await fails(lab, ["preview"])).toMatch(/cp1: the host check "cgroups" failed[\s\S]*allowCgroupV1/);
    spec.allowCgroupV1 = true;
  });

  test.each(builtVersions)(
    "goes to %s with no edit but the version, and no call to a Service fails",
    async (version) => {
      await wanting(version);
      const passesThrough = version.startsWith("1.37");
      expect((await succeeds(lab, ["preview"])).includes("each etcd is restarted on 3.6.11")).toBe(passesThrough);
      const stop = await keepCalling(lab, "w1", shop);
      const said = await up(lab);
      const { answered, failed } = await stop();
      console.log(`${answered} calls were answered during the upgrade to ${version}`);
      expect([answered > 100, failed]).toEqual([true, []]);
      expect(said.match(/etcd 3.6.11 is healthy/g)?.length ?? 0).toBeGreaterThanOrEqual(passesThrough ? 3 : 0);
      const { items } = await kubectl(lab, "get", "nodes");
      expect(items.map(({ status }) => status.nodeInfo.kubeletVersion)).toEqual(Array(4).fill(`v${version}`));
      for (const host of PLANES)
        expect(await on(lab, host, "/proc/$(pgrep -x etcd)/exe --version")).toContain(
          `etcd Version: ${ETCDS[version.slice(0, 4)]}\n`,
        );
      expect(await systemPods(lab)).toEqual(await plannedPods(lab, "IfNotPresent"));
      expect(await readNote(lab)).toBe("from 1.34");
      await eventually("a clean preview", 60, () => expectClean(lab));
    },
  );
});
