import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { freeAddress } from "../lab/hosts/network";
import { Lab } from "../lab/lab";
import { kubernetesPrograms } from "../lab/programs";
import { eventually } from "../lab/wait";
import { expectReady, kubectl, on, systemPods, up } from "../support/stack";

// The same two nodes are upgraded twice, from copies of their disks: by Airlock, and by the real `kubeadm upgrade`.

const NODES = ["cp1", "w1"];
const PATCHES = "/etc/airlock/kubeadm/patches";
/** kubeadm keeps its backups there. */
const LIST = "find /etc/kubernetes /var/lib/kubelet/*.* -type f ! -path '/etc/kubernetes/tmp/*' ! -name '.*' | sort";

/** kubeadm renews each certificate at an upgrade, and Airlock when it is due. So what each says is compared, and not its bytes. */
async function contentOf(lab: Lab, host: string, path: string) {
  if (/\.(key|pub)$/.test(path)) return "a key";
  if (path.endsWith(".crt")) {
    const said = await on(
      lab,
      host,
      `openssl x509 -in ${path} -noout -subject -issuer -ext subjectAltName,extendedKeyUsage`,
    );
    return said.split(/[,\n] */).sort();
  }
  const text = (await on(lab, host, `cat ${path}`)).replace(/(client-(certificate|key)-data): .*/g, "$1: renewed");
  // kubeadm leaves the old pause image in that flag. And a kubeconfig that it renews loses an empty table.
  if (path.endsWith(".env"))
    return text
      .replace(/pause:[\d.]+/, "pause")
      .match(/--[^\s"]+/g)
      ?.sort();
  return parse(text.replace(/^preferences: \{\}\n/m, ""));
}

async function stateOf(lab: Lab) {
  await expectReady(lab, NODES);
  for (const name of ["daemonset/kube-proxy", "deployment/coredns"])
    await eventually(name, 180, () =>
      lab.must(["kubectl", "rollout", "status", name, "-n", "kube-system", "--timeout=60s"]),
    );
  const state: Record<string, unknown> = { pods: await systemPods(lab) };
  for (const host of NODES)
    for (const path of (await on(lab, host, LIST)).split("\n"))
      state[`${host}:${path}`] = await contentOf(lab, host, path);
  const { items } = await kubectl(
    lab,
    "get",
    "clusterroles,clusterrolebindings,roles,rolebindings",
    "--all-namespaces",
  );
  for (const { kind, metadata, rules, subjects, roleRef } of items.filter(({ metadata }) =>
    /kubeadm|proxy|coredns/.test(metadata.name),
  ))
    state[`${kind}/${metadata.name}`] = { rules, subjects, roleRef };
  state["ConfigMap/kubelet-config"] = parse(
    (await kubectl(lab, "get", "configmap/kubelet-config", "-n", "kube-system")).data.kubelet,
  );
  return state;
}

async function upgradeByHand(lab: Lab, version: string, patches: Buffer[], waived: string) {
  const install = async (host: string, name: string) =>
    lab.ssh(host, `install /dev/stdin /usr/local/bin/${name}`, {
      input: readFileSync(join(await kubernetesPrograms(version), name)),
    });
  // Left to itself, kubeadm chooses the tag of etcd and of its own CoreDNS.
  const stored = await kubectl(lab, "get", "configmap/kubeadm-config", "-n", "kube-system");
  stored.data.ClusterConfiguration = stored.data.ClusterConfiguration.replace(/^ *imageTag: (?!v1\.8\.4).*\n/gm, "");
  await lab.must(["kubectl", "replace", "--filename=-"], { input: JSON.stringify(stored) });
  for (const [index, host] of NODES.entries()) {
    await install(host, "kubeadm");
    // The patches are the user's settings, and so the same for both.
    await lab.ssh(host, `rm -rf ${PATCHES}; base64 -d | tar -xPf -`, { input: patches[index] });
    const command = host === "cp1" ? `apply v${version} --yes` : "node";
    await on(lab, host, `kubeadm upgrade ${command} --patches ${PATCHES} --ignore-preflight-errors ${waived}`);
    await install(host, "kubelet");
    await on(lab, host, "systemctl restart kubelet");
  }
}

test.each([
  ["1.31.4", "1.32.3"],
  ["1.32.3", "1.33.4"],
  ["1.33.4", "1.34.3"],
  ["1.34.3", "1.35.12"],
  ["1.35.12", "1.36.8"],
  ["1.36.8", "1.37.3"],
])("from %s to %s, each file is as kubeadm upgrade leaves it", { timeout: 60 * 60_000 }, async (from, to) => {
  const isBuilt = to > "1.35";
  const lab = await Lab.start({
    name: "twin",
    hosts: ["mirror", ...NODES],
    kubernetesVersion: from,
    ...(isBuilt && { containerd: "2.3.8", ownCoredns: true }),
  });
  onTestFinished(() => lab.down());
  const spec = { ...lab.spec(), virtualAddress: freeAddress, allowCgroupV1: isBuilt };
  lab.writeSpec(spec);
  await lab.bundle();
  await up(lab);
  await systemPods(lab);
  const restore = await lab.keepDisks(NODES);
  const awaitBoot = (boots: number) =>
    eventually("the cluster to be back", 180, async () => {
      // The pods' statuses are from before the boot, so the controllers are asked to do something.
      await lab.run(["kubectl", "create", "job", `boot-${boots}`, `--image=${lab.busybox}`, "--", "true"]);
      await lab.must(["kubectl", "wait", `job/boot-${boots}`, "--for=condition=Complete", "--timeout=5s"]);
      for (const host of NODES) await lab.must(["kubectl", "get", "--raw", `/api/v1/nodes/${host}/proxy/healthz`]);
      await systemPods(lab);
    });
  await awaitBoot(1);

  lab.writeSpec(await lab.atVersions({ kubernetesVersion: to }, spec));
  await lab.bundle();
  await up(lab);
  const ours = await stateOf(lab);
  const patches = await Promise.all(
    NODES.map(async (host) => Buffer.from(await on(lab, host, `tar -cPf - ${PATCHES} | base64`))),
  );

  await restore();
  await awaitBoot(2);
  // Airlock's Corefile is not one that kubeadm would migrate.
  await upgradeByHand(lab, to, patches, "SystemVerification,CreateJob,CoreDNSUnsupportedPlugins,CoreDNSMigration");
  expect(ours).toEqual(await stateOf(lab));
  expect(Object.keys(ours).length).toBeGreaterThan(40);
});
