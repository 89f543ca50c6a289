import { expect, test } from "vitest";
import { editSpec, expectClean, expectReady, plannedPods, systemPods, up } from "../e2e/stack";
import { Lab } from "../lab/lab";
import { checkPods } from "../lab/pods";

test.each([
  {
    version: "1.31.4",
    hosts: ["mirror", "cp1", "w1"],
    pullPolicy: "IfNotPresent",
    how: "from a plain-HTTP mirror with open pulls",
  },
  { version: "1.32.3", hosts: ["cp1", "w1"], pullPolicy: "Never", how: "with no mirror" },
  { version: "1.33.4", hosts: ["cp1"], pullPolicy: "IfNotPresent", how: "on one machine that is its own mirror" },
] as const)("Kubernetes $version runs $how", async ({ version, hosts, pullPolicy, how }) => {
  const lab = await Lab.start({ name: "version", hosts: [...hosts], kubernetesVersion: version });
  try {
    editSpec(lab, (spec) => {
      spec.images.pullPolicy = pullPolicy;
      spec.ssh.user = "root";
      if (how.includes("no mirror")) spec.mirror = undefined;
      if (how.includes("plain-HTTP")) Object.assign(spec.mirror, { tls: false, anonymousPull: true });
      if (how.includes("own mirror")) {
        spec.mirror.host.address = lab.address("cp1");
        spec.controlPlanes[0].taints = [];
        spec.dns = { upstreams: [lab.address("cp1")] };
      }
    });
    await lab.bundle();
    await up(lab);
    await expectReady(
      lab,
      hosts.filter((host) => host !== "mirror"),
    );
    expect(await systemPods(lab)).toEqual(await plannedPods(lab, pullPolicy));
    expect(await checkPods(lab, { pullPolicy })).toHaveLength(2);
    await expectClean(lab);
  } finally {
    await lab.down();
  }
});
