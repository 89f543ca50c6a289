import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { exitCode } from "../lab/command";
import { freeAddress, siteAddress } from "../lab/hosts/network";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { eventually } from "../lab/wait";
import {
  airlock,
  airlockSucceeds,
  apply,
  ETCDCTL,
  expectClean,
  expectReady,
  fails,
  kubectl,
  nodeUids,
  on,
  readNote,
  succeeds,
  UP,
  up,
  writeNote,
} from "../support/stack";

// The tests of each group run in order, on one cluster.

let lab: Lab;
let spec: Spec;
let before: unknown;

/** What must be the same afterwards. */
const kept = async () => [
  await on(lab, "cp1", "cat /etc/kubernetes/pki/ca.crt"),
  await nodeUids(lab),
  await eventually("the pod with the volume", 180, () =>
    lab.must(["kubectl", "exec", "deploy/ledger", "--", "cat", "/data/first", "/scratch/first"]),
  ),
];

/** It pulls at every start, under the mirror's first address. Each of its volumes gets a file once. */
async function deployLedger() {
  const labels = { app: "ledger" };
  const command = [
    "sh",
    "-c",
    "for each in data scratch; do [ -f /$each/first ] || cat /proc/sys/kernel/random/uuid > /$each/first; done; sleep inf",
  ];
  const volumes = [
    { name: "data", hostPath: { path: "/srv/ledger", type: "DirectoryOrCreate" } },
    { name: "scratch", emptyDir: {} },
  ];
  const image = `${spec.mirror.host.address}:5000/docker.io/library/${lab.busybox}`;
  const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: `/${name}` }));
  const pod = {
    nodeName: "w1",
    terminationGracePeriodSeconds: 1,
    volumes,
    containers: [{ name: "ledger", image, imagePullPolicy: "Always", command, volumeMounts }],
  };
  const template = { metadata: { labels }, spec: pod };
  await apply(lab, {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "ledger" },
    spec: { selector: { matchLabels: labels }, template },
  });
  before = await kept();
}

function writeAddresses(more: object = {}) {
  for (const node of [...spec.controlPlanes, ...spec.workers]) node.address = lab.address(node.name);
  spec.mirror.host.address = lab.address(lab.hosts.includes("mirror") ? "mirror" : "cp1");
  lab.writeSpec(Object.assign(spec, more));
}

async function expectMoved(note: string, endpoint: string) {
  expect(await lab.must(["kubectl", "config", "view", "--minify"])).toContain(`server: https://${endpoint}:6443`);
  expect([await readNote(lab), await kept()]).toEqual([note, before]);
  const nodes = [...spec.controlPlanes, ...spec.workers];
  await expectReady(
    lab,
    nodes.map(({ name }) => name),
  );
  const { items } = await kubectl(lab, "get", "nodes");
  expect(items.map(({ status }) => status.addresses[0].address)).toEqual(nodes.map(({ address }) => address));
  await checkPods(lab);
  const name = (await kubectl(lab, "get", "deploy/ledger")).spec.template.spec.containers[0].image;
  if (!name.startsWith(`${spec.mirror.host.address}:`)) {
    expect(await succeeds(lab, ["preview"])).toContain(`workload image ${name}`);
    await lab.must(["kubectl", "delete", "deploy/ledger", "--cascade=foreground"]);
    await up(lab);
  }
  await eventually("a clean preview", 60, () => expectClean(lab));
}

describe("three control planes that are switched off and shipped", () => {
  const OCTETS = { mirror: 55, cp1: 61, cp2: 62, cp3: 63, w1: 71 };
  const HOSTS = Object.keys(OCTETS);

  beforeAll(async () => {
    lab = await Lab.start({ name: "readdress", hosts: HOSTS });
    spec = { ...lab.spec(), virtualAddress: freeAddress, backups: {} };
    spec.ssh.connectTimeout = 5;
    lab.writeSpec(spec);
    await lab.bundle();
    await up(lab);
    await deployLedger();
  });
  afterAll(() => lab?.down());

  test("a machine that lacks its new address is named, and nothing is changed", async () => {
    expect(await airlockSucceeds(lab, ["readdress"])).toContain("has the spec's addresses already");
    lab.writeSpec({ ...spec, workers: [{ name: "w1", address: lab.address("mirror") }] });
    expect((await airlock(lab, ["readdress"])).output).toContain("w1: the spec does not lead to it");
    lab.writeSpec({ ...spec, workers: [{ name: "w1", address: siteAddress(71) }] });
    const { code, output } = await airlock(lab, ["readdress", "--yes"]);
    expect([code, output]).toEqual([
      1,
      expect.stringMatching(/w1: cannot reach 10.79.0.71[\s\S]*this one had 10.77.0.21/),
    ]);
  });

  test("at the site, pulumi up points to the command, and its dry run says what would happen", async () => {
    await lab.powerOff("cp1");
    await writeNote(lab, "written while cp1 was off");
    await Promise.all(["cp2", "cp3"].map((host) => on(lab, host, "sleep 1; sync")));
    await Promise.all(HOSTS.map((host) => lab.powerOff(host)));
    await lab.moveHosts(Object.fromEntries(Object.entries(OCTETS).map(([host, octet]) => [host, siteAddress(octet)])));
    await Promise.all(HOSTS.map((host) => lab.boot(host)));
    writeAddresses({ virtualAddress: siteAddress(60) });
    expect(await fails(lab, ["preview"])).toContain("airlock readdress");
    const { code, output } = await airlock(lab, ["readdress"]);
    expect([code, output]).toEqual([1, expect.stringMatching(/cp2 +10.77.0.12 +10.79.0.62[\s\S]*Nothing was changed/)]);
  });

  test("a run that is killed leaves a cluster that pulumi up does not touch, and the next run goes on", async () => {
    const child = lab.spawn(["airlock", "readdress", "--yes"]);
    let said = "";
    child.stderr?.on("data", (text) => {
      said += text;
      if (said.includes("w1: done")) child.kill("SIGKILL");
    });
    await exitCode(child);
    expect(said).toMatch(/The backup is in cp[23]:.*It was verified[\s\S]*w1: done/);
    expect(await fails(lab, UP)).toContain("a change of its cluster's addresses was interrupted");
    const output = await airlockSucceeds(lab, ["readdress", "--yes"]);
    expect(output).toContain("serves its data at its new addresses");
    await expectMoved("written while cp1 was off", siteAddress(60));
    const { metadata } = JSON.parse(await lab.must(["kubectl", "get", "--raw", "/api/v1/namespaces"]));
    const hashes = JSON.parse(
      await on(lab, "cp1", `${ETCDCTL} endpoint hashkv --cluster -w json --rev ${metadata.resourceVersion}`),
    );
    expect([hashes.length, new Set(hashes.map(({ HashKV }) => HashKV.hash)).size]).toEqual([3, 1]);
  });

  test("it then survives the loss of a control plane", async () => {
    await lab.powerOff("cp2");
    await writeNote(lab, "written by two");
    expect(await readNote(lab)).toBe("written by two");
  });
});

describe("one running control plane that is also the mirror and the endpoint", () => {
  beforeAll(async () => {
    lab = await Lab.start({ name: "readdress", hosts: ["cp1", "w1"] });
    spec = lab.spec();
    writeAddresses();
    await lab.bundle();
    await up(lab);
    await deployLedger();
    await writeNote(lab, "kept");
  });
  afterAll(() => lab?.down());

  test("a worker moves alone, and the control plane keeps running", async () => {
    const etcd = await on(lab, "cp1", "pgrep -x etcd");
    await lab.moveHosts({ w1: "10.77.0.71" });
    writeAddresses();
    expect(await airlockSucceeds(lab, ["readdress", "--yes"])).toContain("It is a snapshot by etcd");
    expect(await on(lab, "cp1", "pgrep -x etcd")).toBe(etcd);
    await expectMoved("kept", lab.address("cp1"));
  });

  test("two machines swap their addresses, and a spec that has them the wrong way round is refused", async () => {
    await lab.moveHosts({ cp1: lab.address("w1"), w1: lab.address("cp1") });
    expect((await airlock(lab, ["readdress", "--yes"])).output).toMatch(
      /cp1: it cannot be moved.*\s+cause: .* is the worker w1/,
    );
    writeAddresses();
    await airlockSucceeds(lab, ["readdress", "--yes"]);
    await expectMoved("kept", lab.address("cp1"));
  });
});
