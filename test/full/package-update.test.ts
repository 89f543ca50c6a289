import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { checkout } from "../lab/cache";
import { collect } from "../lab/command";
import { Lab, type Spec } from "../lab/lab";
import { installAirlock } from "../lab/operator/workspace";
import { RELEASES, releasedBuild } from "../lab/release";
import { eventually } from "../lab/wait";
import { lockedBusybox } from "../support/damage";
import {
  airlock,
  airlockSucceeds,
  apply,
  ETCDCTL,
  editSpec,
  expectClean,
  expectReady,
  fails,
  kubectl,
  on,
  preview,
  readNote,
  succeeds,
  UP,
  up,
  writeNote,
} from "../support/stack";

// A cluster that the last release has built, and then its bad days. The tests run in order, on that one cluster.

let lab: Lab;
let spec: Spec;
const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, spec);
const trying = (change: (spec: Spec) => unknown) => editSpec(lab, change, structuredClone(spec));
const newKey = (name: string) => ({ name, secretKey: randomBytes(32).toString("base64") });
const [first, second] = [newKey("first"), newKey("second")];
const ENCRYPTION = "/etc/airlock/kubeadm/api-server/encryption.yaml";

const ok = (...args: string[]) => airlockSucceeds(lab, args);

async function refused(...args: string[]) {
  const { code, output } = await airlock(lab, args);
  expect(code, output).toBe(1);
  return output;
}

const PROGRAMS = "registry|containerd|kubelet|etcd|kube-(apiserver|controller|scheduler|proxy)|coredns|pause";
const processes = () => Promise.all(["mirror", "cp1", "w1"].map((host) => on(lab, host, `pgrep -lx '${PROGRAMS}'`)));
const apiServer = () => on(lab, "cp1", "pgrep -x kube-apiserver");
const secret = async () => atob((await kubectl(lab, "get", "secret/login")).data.password);

function stored(name: string) {
  const get = `${ETCDCTL} get /registry/secrets/default/${name}`;
  return on(lab, "cp1", `${get} --print-value-only | tr -cd '[:print:]'`);
}

const emptying = (digest: string) => `blob=blobs/${digest.replace(":", "/")}; rm $blob; echo > $blob`;
/** The copy's files are hard links, so `damage` must replace them. */
const copyBundle = (damage: string) =>
  lab.must(["sh", "-ec", `rm -rf damaged.bundle; cp -al ${spec.bundle} damaged.bundle; cd damaged.bundle; ${damage}`]);

async function withoutState(work: () => Promise<unknown>) {
  await succeeds(lab, ["stack", "init", "lost"]);
  try {
    await work();
  } finally {
    await succeeds(lab, ["stack", "rm", "lost", "--yes", "--force"]);
    await succeeds(lab, ["stack", "select", "dev"]);
    lab.writeSpec(spec);
  }
}

beforeAll(async () => {
  const [released, started] = await Promise.all([
    releasedBuild(RELEASES.at(-1)),
    Lab.start({ name: "release", hosts: ["mirror", "cp1", "cp2", "w1"] }),
  ]);
  lab = started;
  await installAirlock(lab.home, released);
  spec = lab.spec();
  edit(() => {
    spec.controlPlanes.pop();
    // That release knows no `upstream.sites`.
    if (lab.standIn) spec.upstream = { registries: spec.upstream.registries, binaries: lab.standIn.binaries };
    spec.apiServer = { extraArgs: { "event-ttl": "2h" } };
    spec.kubelet.maxPods = 77;
  });
  await lab.bundle();
  await up(lab);
  await writeNote(lab, "from the release");
  await apply(lab, {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "login" },
    stringData: { password: "hunter2" },
  });
  await ok("backup", "--out", "released.tar.gz");
  await lab.must([
    "kubectl",
    "wait",
    "pods",
    "--all",
    "--namespace=kube-system",
    "--for=condition=Ready",
    "--timeout=120s",
  ]);
  await installAirlock(lab.home, checkout);
});
afterAll(() => lab?.down());

describe("after an update of the package", () => {
  test("up restarts nothing, and the next preview is clean", async () => {
    const [before, lock] = [await processes(), readFileSync(join(lab.folder, "release.lock.json"), "utf8")];
    expect(before[1]).toMatch(/kube-apiserver/);
    await up(lab);
    await expectClean(lab);
    expect(await processes()).toEqual(before);
    expect(readFileSync(join(lab.folder, "release.lock.json"), "utf8")).toBe(lock);
  });

  test("the state no longer has the runtime's generation in clear, from which a password could be guessed", async () => {
    const { id } = JSON.parse(await on(lab, "w1", "cat /var/lib/airlock/generations/active.json"));
    expect(await lab.must(["pulumi", "stack", "export", "--show-secrets"])).toContain(id);
    expect((await lab.must(["pulumi", "stack", "export"])).includes(id)).toBe(false);
  });

  test("the bundle verifies", async () => {
    await ok("bundle", "verify");
  });

  test("the backup restores, and the restore tells how to undo it", async () => {
    await writeNote(lab, "later");
    expect(await refused("restore", "--from", "released.tar.gz")).toMatch(
      /scratch folder, where it had \d+ etcd keys[\s\S]*Add --yes/,
    );
    expect(await readNote(lab)).toBe("later");
    const said = await ok("restore", "--from", "released.tar.gz", "--yes");
    expect(await readNote(lab)).toBe("from the release");
    const [, undo] = /To undo this restore, run: airlock (.*) --yes/.exec(said);
    expect(await refused(...undo.split(" "))).toContain("It is a snapshot by etcd");
    await expectClean(lab);
  });
});

describe("a backup", () => {
  const reject = (action: string, address: string) =>
    on(lab, "cp1", `iptables ${action} OUTPUT -d ${address} -p tcp --dport 2379 --syn -j REJECT`);
  let acknowledged: string[];

  test("under load is a real snapshot where etcd's own address is blocked, and no torn copy where all are", async () => {
    await lab.saveKubeconfig();
    const writer = lab.spawn(["node", join(__dirname, "writer-program.js")]);
    const ended = collect(writer);
    let written = "";
    writer.stdout.on("data", (chunk) => {
      written += chunk;
    });
    try {
      await eventually("a steady load", 60, () => expect(written).toContain("load-200\n"));
      await reject("-I", lab.address("cp1"));
      acknowledged = written.split("\n").slice(0, -1);
      expect(await ok("backup", "--out", "load.tar.gz")).toMatch(
        /It is a snapshot by etcd, with every write.*It was verified/,
      );
      await reject("-I", "127.0.0.1");
      expect(await refused("backup", "--out", "torn.tar.gz")).toContain(
        "it is writing, so a copy of its file would be torn",
      );
      expect(existsSync(join(lab.folder, "torn.tar.gz"))).toBe(false);
    } finally {
      writer.kill();
      await ended;
      for (const address of [lab.address("cp1"), "127.0.0.1"]) await reject("-D", address).catch(() => {});
    }
  });

  test.each([
    ["torn", "dd if=/dev/zero of=etcd.db bs=4096 seek=2 count=300 conv=notrunc; truncate -s -32 etcd.db"],
    ["cut short", "truncate -s 256K etcd.db"],
  ])("that is %s, with checksums that match, resets nothing", async (_name, damage) => {
    const repack = `rm -rf bad; mkdir bad; cd bad; tar -xf ../released.tar.gz; ${damage}
      files=$(tar -tf ../released.tar.gz); sha256sum $(echo "$files" | grep -v SHA256SUMS) > SHA256SUMS; tar -czf ../bad.tar.gz $files`;
    await lab.must(["sh", "-ec", repack]);
    const before = await apiServer();
    expect(await refused("restore", "--from", "bad.tar.gz", "--yes")).toContain(
      "the backup does not restore, so nothing was changed",
    );
    expect(await apiServer()).toBe(before);
  });

  test("is not restored by an empty stack of another name, whose up would be refused", () =>
    withoutState(async () =>
      expect(await refused("restore", "--from", "load.tar.gz", "--yes")).toMatch(
        /mirror: another stack manages this machine\s+cause: .*, and this is airlock-cluster\/lost/,
      ),
    ));

  test("is not restored from a damaged bundle, where a blank machine will need that", async () => {
    const before = await apiServer();
    const { binaries } = JSON.parse(readFileSync(join(lab.folder, "release.lock.json"), "utf8"));
    const { digest } = binaries.flatMap(({ files }) => files).find(({ name }) => name === "kubelet");
    await copyBundle(emptying(digest));
    trying((edited) => {
      edited.bundle = "damaged.bundle";
      edited.workers.push({ name: "w2", address: lab.address("cp2") });
    });
    expect(await refused("restore", "--from", "load.tar.gz", "--yes")).toContain("damaged.bundle is damaged");
    expect(await apiServer()).toBe(before);
    lab.writeSpec(spec);
  });

  test("is restored while the mirror is down, unless the cluster could not be built without it", async () => {
    await lab.powerOff("mirror");
    try {
      const before = await apiServer();
      lab.writeSpec({ ...spec, images: { ...spec.images, pullPolicy: "Always" } });
      expect(await refused("restore", "--from", "load.tar.gz", "--yes")).toMatch(
        /cp1 cannot reach the mirror at .*, so nothing was changed\s+cause: .*pullPolicy is Always/,
      );
      trying((edited) => Object.assign(edited.mirror, { pushPort: 5444 }));
      expect(await refused("restore", "--from", "load.tar.gz", "--yes")).toMatch(
        /so nothing was changed\s+cause: .*would update release-mirror-registry/,
      );
      expect(await apiServer()).toBe(before);
      lab.writeSpec(spec);
      const said = await ok("restore", "--from", "load.tar.gz", "--yes");
      expect(said).toContain("WARNING: cp1 cannot reach the mirror");
      expect(said).toContain("release is restored.");
      await expectReady(lab, ["cp1", "w1"]);
    } finally {
      await lab.boot("mirror");
    }
  });

  test("is restored with a blank mirror, unless the bundle could not fill it", async () => {
    await lab.wipe("mirror");
    const before = await apiServer();
    trying((edited) => Object.assign(edited, { bundle: "damaged.bundle" }));
    const { platforms, sourceDigest } = lockedBusybox(lab);
    for (const digest of [platforms[0].config, sourceDigest]) {
      await copyBundle(emptying(digest));
      expect(await refused("restore", "--from", "load.tar.gz", "--yes")).toContain("damaged.bundle is damaged");
    }
    await copyBundle("sed -i s/busybox/other/g index.json");
    expect(await refused("restore", "--from", "load.tar.gz", "--yes")).toMatch(/does not have the locked .*busybox/);
    expect(await apiServer()).toBe(before);
    await copyBundle("rm inventory.cdx.json");
    expect(await ok("restore", "--from", "load.tar.gz", "--yes")).toContain("release is restored.");
    lab.writeSpec(spec);
    await expectReady(lab, ["cp1", "w1"]);
  });

  test("is not restored to new addresses before the old one is accounted for", async () => {
    await lab.powerOff("cp1");
    edit(() => spec.controlPlanes.splice(0, 1, { name: "cp1", address: lab.address("cp2") }));
    const kubelet = await on(lab, "w1", "pgrep -x kubelet");
    expect(await refused("restore", "--from", "load.tar.gz", "--yes")).toContain(
      `AIRLOCK_FORGET_HOSTS=${lab.address("cp1")}`,
    );
    expect(await on(lab, "w1", "pgrep -x kubelet")).toBe(kubelet);
    edit(() => spec.controlPlanes.splice(0, 1, { name: "cp1", address: lab.address("cp1") }));
  });

  test("gives back every write that was acknowledged before it, on a blank machine with a fresh disk for etcd", async () => {
    await lab.wipe("cp1");
    await on(lab, "cp1", "mkdir -p /var/lib/etcd/lost+found");
    // That no API server answers before the restore is no failure to check.
    trying((edited) => Object.assign(edited, { strict: true }));
    await ok("restore", "--from", "load.tar.gz", "--yes");
    lab.writeSpec(spec);
    const listed = await lab.must(["kubectl", "get", "configmaps", "--selector=load", "--output=name"]);
    expect(acknowledged.length).toBeGreaterThan(200);
    expect(acknowledged.filter((name) => !listed.includes(`configmap/${name}\n`))).toEqual([]);
    await expectReady(lab, ["cp1", "w1"]);
  });
});

describe("encryption", () => {
  test("that is turned on rewrites the Secrets that were stored in clear", async () => {
    expect(await stored("login")).toContain("hunter2");
    edit(() => Object.assign(spec.apiServer, { encryptionKeys: [first] }));
    expect(await up(lab)).toMatch(/Secrets were re-encrypted with the key first/);
    expect(await stored("login")).toMatch(/^k8s:enc:secretbox:v1:first:/);
  });

  test("keeps a key that Secrets need, though the state that knew it is lost", async () => {
    const before = await on(lab, "cp1", `cat ${ENCRYPTION}`);
    await withoutState(async () => {
      for (const encryptionKeys of [[newKey("first")], []]) {
        trying((changed) =>
          Object.assign(changed, { adopt: true, apiServer: { ...changed.apiServer, encryptionKeys } }),
        );
        expect(await fails(lab, ["preview"])).toMatch(
          /the encryption key first cannot be changed or removed\s+cause: .*default\/login/,
        );
      }
    });
    expect(await on(lab, "cp1", `cat ${ENCRYPTION}`)).toBe(before);
  });

  test("takes the right key back where a wrong one has replaced it, and then rotates", async () => {
    await on(lab, "cp1", `sed -i 's|${first.secretKey}|${second.secretKey}|' ${ENCRYPTION}`);
    edit(() => Object.assign(spec.apiServer, { encryptionKeys: [second, first] }));
    await up(lab);
    expect([await secret(), await stored("login")]).toEqual([
      "hunter2",
      expect.stringMatching(/^k8s:enc:secretbox:v1:second:/),
    ]);
  });
});

describe("a bad setting", () => {
  const volume = { name: "policy", hostPath: "/etc/no-such", mountPath: "/etc/no-such" };

  test("that can be checked first stops doctor and preview", async () => {
    trying((changed) => Object.assign(changed.apiServer, { extraVolumes: [volume] }));
    for (const said of [await refused("doctor"), await fails(lab, ["preview"])])
      expect(said).toMatch(/cp1: the host check "volumes" failed\s+cause: \/etc\/no-such does not exist/);
  });

  test("that keeps the API server from starting is rolled back, with its cause", async () => {
    trying((changed) => {
      changed.apiServer.extraVolumes = [{ ...volume, pathType: "Directory" }];
      changed.ignoreHostChecks = ["volumes"];
    });
    expect(await fails(lab, UP)).toMatch(
      /kube-apiserver does not start.*It was rolled back.*\s+cause: .*\/etc\/no-such is not a directory/,
    );
    expect(await secret()).toBe("hunter2");
    const cause = await on(
      lab,
      "cp1",
      "journalctl -u kubelet -o short-unix | grep -m 1 'hostPath type check' | cut -d . -f 1",
    );
    const serving = await on(
      lab,
      "cp1",
      `date +%s -d "$(grep -h 'Serving securely' /var/log/pods/kube-system_kube-apiserver-*/*/*.log | sort | tail -n 1 | cut -d ' ' -f 1)"`,
    );
    console.log(`the API server served again ${Number(serving) - Number(cause)} s after the cause was in the journal`);
    lab.writeSpec(spec);
    // The cluster's own resource had taken the new settings, and disturbs nothing.
    await eventually("no drift", 30, async () =>
      expect(await preview(lab)).toEqual({ steps: ["update release-cluster"], drift: {} }),
    );
  });

  test("that keeps a kubelet from starting is rolled back", async () => {
    trying((changed) => Object.assign(changed, { kubeletArgs: { "no-such-flag": true } }));
    expect(await fails(lab, UP)).toMatch(/the kubelet keeps exiting.*It was rolled back.*\s+cause: .*no-such-flag/);
    lab.writeSpec(spec);
    await expectReady(lab, ["cp1", "w1"]);
  });
});

describe("a runtime's storage", () => {
  const withRoot = (root: string) => (changed: Spec) =>
    Object.assign(changed.workers[0], {
      runtime: { ...changed.runtime, settings: { ...changed.runtime.settings, root } },
    });
  const proxies = () => on(lab, "w1", "pgrep -cx kube-proxy");

  test("does not move to a folder where no pod can start", async () => {
    // One overlay cannot lie on another.
    const layers = "lowerdir=/srv/low,upperdir=/srv/up,workdir=/srv/work";
    await on(
      lab,
      "w1",
      `mount -t tmpfs tmpfs /srv; cd /srv; mkdir low up work on; mount -t overlay -o ${layers} none on`,
    );
    trying(withRoot("/srv/on/containerd"));
    expect(await fails(lab, UP)).toMatch(/w1: .*so its earlier config was put back. It was rolled back/);
    await eventually("one kube-proxy", 60, async () => expect(await proxies()).toBe("1"));
  });

  test("moves after a drain, and no container runs twice", async () => {
    await on(lab, "w1", "mkdir -p /var/lib/containerd/moved");
    edit(withRoot("/var/lib/containerd/moved"));
    expect(await succeeds(lab, ["preview"])).toMatch(/\d\. w1[^:\n]*: drain/);
    expect(await up(lab)).toContain("draining w1");
    await eventually("one kube-proxy", 60, async () => expect(await proxies()).toBe("1"));
    await expectClean(lab);
  });
});

describe("two runs", () => {
  test("exclude each other from the first write", async () => {
    const holder = lab.ssh(
      "cp1",
      `exec 9>> /run/airlock.lock; flock 9; echo 'run 1 of another/stack' > /run/airlock.lock
      while [ ! -e /run/let-go ]; do touch /run/airlock.lock; sleep 1; done`,
    );
    const files = () => on(lab, "cp1", "cat /etc/airlock/kubeadm/init.yaml");
    const before = await files();
    trying((changed) => Object.assign(changed.apiServer.extraArgs, { "event-ttl": "3h" }));
    const said = await fails(lab, UP).finally(() => on(lab, "cp1", "touch /run/let-go").then(() => holder));
    expect(said).toMatch(/cp1: another run is changing this machine\s+cause: .*another\/stack/);
    expect(await files()).toBe(before);
    lab.writeSpec(spec);
  });

  test("that have left another spec's flag in a manifest and in its copy show as drift", async () => {
    const manifests =
      "/etc/kubernetes/manifests/kube-apiserver.yaml /var/lib/airlock/generated/kube-apiserver/kube-apiserver.yaml";
    await on(lab, "cp1", `sed -i s/event-ttl=2h/event-ttl=3h/ ${manifests}`);
    expect((await preview(lab)).drift).toMatchObject({
      "cp1: /etc/kubernetes/manifests/kube-apiserver.yaml --event-ttl, as generated": "3h => 2h",
    });
    await up(lab);
    expect(await on(lab, "cp1", "pgrep -a kube-apiserver")).toContain("--event-ttl=2h");
  });
});

describe("a worker", () => {
  test("whose stamp is missing is still drained and reset when it leaves", async () => {
    await on(lab, "w1", "rm /var/lib/airlock/stamps/*.json");
    edit(() => spec.workers.pop());
    expect(await up(lab)).toMatch(/draining w1[\s\S]*w1: reset/);
    expect(await on(lab, "w1", "find /etc/kubernetes /usr/local/bin -type f")).toBe("");
    await expectReady(lab, ["cp1"]);
  });

  test("on which kube-proxy cannot start does not count as joined", async () => {
    await on(
      lab,
      "w1",
      "mkdir -p /run/xtables.lock.d; rm -f /run/xtables.lock; mv -T /run/xtables.lock.d /run/xtables.lock",
    );
    edit(() => spec.workers.push({ name: "w1", address: lab.address("w1") }));
    expect(await fails(lab, UP)).toMatch(
      /w1: it has joined, but kube-proxy does not start there\s+cause: .*xtables.lock/,
    );
  });
});
