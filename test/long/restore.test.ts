import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { afterAll, beforeAll, expect, test } from "vitest";
import { activitySince } from "../../src/kubeadm/checkpoint";
import { Lab, type Spec } from "../lab/lab";
import { LASTING_ETCD } from "../lab/spec";
import { eventually } from "../lab/wait";
import {
  airlock,
  airlockSucceeds,
  apply,
  ETCDCTL,
  editSpec,
  expectClean,
  expectReady,
  fails,
  on,
  readNote,
  succeeds,
  UP,
  up,
  writeNote,
} from "../support/stack";

// One control plane with kubeadm's own timings. The tests run in order.

let lab: Lab;
let spec: Spec;
const SNAPSHOTS = "/var/lib/airlock/snapshots";
const newKey = () => [{ name: "first", secretKey: randomBytes(32).toString("base64") }];

const ok = (...args: string[]) => airlockSucceeds(lab, args);

async function wanting(kubernetesVersion: string) {
  await lab.atVersions({ kubernetesVersion }, spec);
  lab.writeSpec(Object.assign(spec, { lock: `${kubernetesVersion}.lock.json`, bundle: `${kubernetesVersion}.bundle` }));
}

beforeAll(async () => {
  lab = await Lab.start({ name: "restore", hosts: ["cp1", "cp2", "w1"], unhurried: true, etcd: LASTING_ETCD });
  spec = { ...lab.spec(), mirror: undefined, apiServer: { encryptionKeys: newKey() } };
  spec.controlPlanes.pop();
  for (const version of ["1.34.3", "1.33.4"]) await wanting(version).then(() => lab.bundle());
  await up(lab);
  await writeNote(lab, "first");
  await apply(lab, {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: "login" },
    stringData: { password: "hunter2" },
  });
});
afterAll(() => lab?.down());

test.each([
  ["has served", { "0.log": "Serving securely" }, true],
  ["has not served", { "0.log": "starting" }, false],
  ["has lost its first logs", { "3.log": "Error: error creating leases" }, true],
  ["has lost its first logs, and exits over a flag", { "3.log": "Error: unknown flag: --x" }, false],
])("an API server that %s is judged by its logs", async (_name, logs, mayHaveWritten) => {
  const pod = "/var/log/pods/kube-system_kube-apiserver-w1_1";
  for (const [name, text] of Object.entries(logs))
    await on(lab, "w1", `mkdir -p ${pod}/kube-apiserver; echo '${text}' > ${pod}/kube-apiserver/${name}`);
  const { apiServer } = await activitySince({ run: (_action, { text }) => on(lab, "w1", text) } as never);
  await on(lab, "w1", `rm -r ${pod}`);
  expect(apiServer).toBe(mayHaveWritten);
});

test("backups that start at the same moment take turns on the host", async () => {
  const said = await Promise.all([1, 2, 3].map((count) => ok("backup", "--out", `rival-${count}.tar.gz`)));
  expect(said).toEqual(said.map(() => expect.stringContaining("It was verified")));
});

test("a backup is verified where programs may not run from /var", async () => {
  await on(lab, "cp1", `mkdir -p ${SNAPSHOTS}; mount --bind -o noexec ${SNAPSHOTS} ${SNAPSHOTS}`);
  expect(await ok("backup", "--out", "noexec.tar.gz")).toContain("It was verified");
  await on(lab, "cp1", `umount ${SNAPSHOTS}`);
});

test.each([
  ["a flag that it does not know", "1.33.4", { "no-such-flag": true }, "unknown flag: --no-such-flag"],
  [
    "an etcd that is not there",
    "1.33.4",
    { "etcd-servers": "https://127.0.0.1:1" },
    "context deadline exceeded",
    "127.0.0.1:1",
  ],
  ["an upgrade and a flag that it does not know", "1.34.3", { "no-such-flag": true }, "unknown flag: --no-such-flag"],
])("an API server with %s is rolled back", async (_name, version, extraArgs, cause, sign = cause) => {
  await wanting(version);
  lab.writeSpec({ ...spec, apiServer: { ...spec.apiServer, extraArgs } });
  const start = await on(lab, "cp1", "date -u +%FT%T");
  const logged = (pattern: string) =>
    on(
      lab,
      "cp1",
      `cat /var/log/pods/kube-system_kube-apiserver-*/*/*.log | grep -F '${pattern}' | cut -d ' ' -f 1 | sort`,
    ).then((times) => Date.parse(times.split("\n").find((time) => time > start)));
  const causeAt = eventually(
    "the cause",
    180,
    async () => (await logged(sign)) || Promise.reject(new Error("not yet")),
  );
  const said = await fails(lab, UP);
  expect(said).toContain("It was rolled back, and is healthy again");
  expect(said).toContain(cause);
  const servedAt = await on(
    lab,
    "cp1",
    "cat $(ls -t /var/log/pods/kube-system_kube-apiserver-*/*/*.log | head -n 1) | grep -m 1 'Serving securely' | cut -d ' ' -f 1",
  );
  console.log(
    `the API server served again ${(Date.parse(servedAt) - (await causeAt)) / 1000} s after the cause was in a log`,
  );
  expect(await on(lab, "cp1", "kubelet --version")).toContain("1.33.4");
  await wanting("1.33.4");
  await up(lab);
  await eventually("a clean preview", 30, () => expectClean(lab));
});

const OTHER_DISK = { name: "etcd-data", hostPath: "/mnt/etcd", mountPath: "/var/lib/etcd", readOnly: false };

test.each([
  ["etcd.extraVolumes", () => ({ etcd: { extraVolumes: [{ ...OTHER_DISK, pathType: "DirectoryOrCreate" }] } })],
  ["etcd.extraArgs.wal-dir", () => ({ etcd: { extraArgs: { "wal-dir": "/var/lib/etcd/wal" } } })],
  ["apiServer.extraArgs.etcd-prefix", () => ({ apiServer: { ...spec.apiServer, extraArgs: { "etcd-prefix": "/b" } } })],
])("a change of %s is refused in the preview", async (key, changes) => {
  lab.writeSpec({ ...spec, ...changes() });
  expect(await fails(lab, ["preview"])).toContain(`cp1: ${key} would point the cluster away from its data`);
  lab.writeSpec(spec);
});

test.each([
  ["etcd", "strategic", { spec: { volumes: [{ name: "etcd-data", hostPath: { path: "/mnt/etcd" } }] } }],
  ["kube-apiserver", "json", [{ op: "add", path: "/spec/containers/0/command/-", value: "--etcd-prefix=/b" }]],
])("a patch that leads %s to an empty cluster is rolled back", async (target, type, patch) => {
  lab.writeSpec({ ...spec, patches: [...(spec.patches ?? []), { target, type, patch }] });
  expect(await fails(lab, UP)).toContain(
    "no longer serves the cluster's data. It was rolled back, and is healthy again",
  );
  expect(await readNote(lab)).toBe("first");
  lab.writeSpec(spec);
  await up(lab);
  await expectReady(lab, ["cp1", "w1"]);
  await eventually("a clean preview", 60, () => expectClean(lab));
});

test("a corrected spec brings the data back after a run that was interrupted on an empty cluster", async () => {
  const patch = { spec: { volumes: [{ name: "etcd-data", hostPath: { path: "/mnt/other" } }] } };
  lab.writeSpec({ ...spec, patches: [...(spec.patches ?? []), { target: "etcd", patch }] });
  const child = lab.spawn(["pulumi", ...UP], { stdio: "ignore" });
  await on(
    lab,
    "cp1",
    "timeout 120 sh -c 'until grep -q /mnt/other /etc/kubernetes/manifests/etcd.yaml; do sleep 0.1; done'",
  );
  child.kill("SIGINT");
  await lab.setLink("cp1", "down");
  await once(child, "close");
  await lab.setLink("cp1", "up");
  await eventually("an empty cluster", 180, async () =>
    expect((await lab.run(["kubectl", "get", "-n", "kube-system", "configmap/kubeadm-config"])).stderr).toMatch(
      /NotFound|Forbidden/,
    ),
  );
  lab.writeSpec(spec);
  await up(lab);
  expect(await readNote(lab)).toBe("first");
  await expectReady(lab, ["cp1", "w1"]);
  await eventually("a clean preview", 60, () => expectClean(lab));
});

test("an upgrade that is tried again and again keeps the snapshot from before its first attempt", async () => {
  const earlier = [1, 2, 3, 4].map((day) => `2001010${day}T000000Z-upgrade`);
  await on(
    lab,
    "cp1",
    `cd ${SNAPSHOTS}; real=$(ls -d *-upgrade); for name in ${earlier.join(" ")}; do cp -r $real $name; done; rm -r $real`,
  );
  await wanting("1.34.3");
  const { deployment } = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  await succeeds(lab, [...UP, "--target", deployment.resources.find(({ type }) => type.endsWith("Upgrade")).urn]);
  expect((await on(lab, "cp1", `ls ${SNAPSHOTS}`)).split("\n")).toEqual([
    ...earlier.toSpliced(1, 1),
    expect.stringMatching(/-upgrade$/),
  ]);
  await wanting("1.33.4");
  await up(lab);
});

test("the backup of an etcd that is full restores, and takes writes again", async () => {
  editSpec(lab, () => Object.assign(spec, { etcd: { extraArgs: { "quota-backend-bytes": 20_000_000 } } }), spec);
  await up(lab);
  await on(lab, "cp1", `while head -c 700000 /dev/urandom | base64 | ${ETCDCTL} put filler; do :; done`);
  expect(await on(lab, "cp1", `${ETCDCTL} alarm list`)).toContain("NOSPACE");
  await ok("backup", "--out", "full.tar.gz");
  await ok("restore", "--from", "full.tar.gz", "--yes");
  await writeNote(lab, "second");
});

test("a backup that names a wrong key is not restored without the right one", async () => {
  const [[right], [wrong]] = [spec.apiServer.encryptionKeys, newKey()];
  const swap = (from, to) =>
    on(lab, "cp1", `sed -i 's|${from.secretKey}|${to.secretKey}|' /etc/airlock/kubeadm/api-server/encryption.yaml`);
  await swap(right, wrong);
  await ok("backup", "--out", "wrong.tar.gz");
  await swap(wrong, right);
  lab.writeSpec({ ...spec, apiServer: { encryptionKeys: [wrong] } });
  expect((await airlock(lab, ["restore", "--from", "wrong.tar.gz", "--yes"])).output).toMatch(
    /no key in the spec decrypts .*default\/login/,
  );
  lab.writeSpec(spec);
});

test("a dry run names a machine that is mistyped, and a flag that has never run", async () => {
  expect((await airlock(lab, ["restore", "--from", `cp9:${SNAPSHOTS}/x`])).output).toMatch(
    /has a machine cp9[\s\S]*control planes: cp1/,
  );
  const dryRun = async () => (await airlock(lab, ["restore", "--from", "full.tar.gz"])).output;
  lab.writeSpec({ ...spec, scheduler: { extraArgs: { "no-such-flag": 1 } } });
  expect(await dryRun()).toContain("these settings of the spec: scheduler.extraArgs.no-such-flag. ");
  lab.writeSpec(spec);
  expect(await dryRun()).not.toContain("WARNING");
});

test("after Ctrl-C in a restore's reset, up names the command that finishes it, and the undo is not lost", async () => {
  const child = lab.spawn(["airlock", "restore", "--from", "full.tar.gz", "--yes"], { stdio: "ignore" });
  await on(lab, "cp1", "timeout 120 sh -c 'while [ -f /etc/kubernetes/manifests/etcd.yaml ]; do sleep 0.05; done'");
  child.kill("SIGINT");
  await once(child, "close");
  const refusal = await fails(lab, UP);
  expect(refusal).toContain("restore: a restore was interrupted");
  const commandTo = (purpose: string) => new RegExp(`to ${purpose} it, run: airlock (.*)`).exec(refusal)[1];
  const said = await ok(...commandTo("finish").split(" "));
  expect(await readNote(lab)).toBe("first");
  expect(said).toContain(`To undo this restore, run: airlock ${commandTo("undo")}`);
  await ok(...commandTo("undo").split(" "));
  expect(await readNote(lab)).toBe("second");
});

test("a restore moves the cluster to another address, and the command that it prints undoes it", async () => {
  editSpec(lab, () => spec.controlPlanes.splice(0, 1, { name: "cp1", address: lab.address("cp2") }), spec);
  await on(lab, "cp2", "mkdir -p /var/lib/etcd; mount -t tmpfs -o size=100m tmpfs /var/lib/etcd");
  expect((await airlock(lab, ["restore", "--from", "full.tar.gz", "--yes"])).output).toMatch(
    /its disk would fill\s+cause: .* in \/var\/lib\/etcd/,
  );
  expect(await readNote(lab)).toBe("second");
  await on(lab, "cp2", "umount /var/lib/etcd");
  const said = await ok("restore", "--from", "full.tar.gz", "--yes");
  expect(await readNote(lab)).toBe("first");
  await ok(.../To undo this restore, run: airlock (.*)/.exec(said)[1].split(" "));
  expect(await readNote(lab)).toBe("second");
  await expectReady(lab, ["cp1", "w1"]);
  await expectClean(lab);
});
