import { randomBytes } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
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
  UP,
  up,
  writeNote,
} from "../e2e/stack";
import { Lab, type Spec } from "../lab/lab";
import { eventually } from "../lab/wait";

// One control plane with kubeadm's own timings. The tests run in order.

let lab: Lab;
let spec: Spec;
const newKey = () => [{ name: "first", secretKey: randomBytes(32).toString("base64") }];

const ok = (...args: string[]) => airlockSucceeds(lab, args);

async function wanting(kubernetesVersion: string) {
  await lab.atVersions({ kubernetesVersion }, spec);
  lab.writeSpec(Object.assign(spec, { lock: `${kubernetesVersion}.lock.json`, bundle: `${kubernetesVersion}.bundle` }));
}

beforeAll(async () => {
  lab = await Lab.start({ name: "restore", hosts: ["cp1", "cp2", "w1"], unhurried: true });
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
    /no key of the spec opens .*default\/login/,
  );
  lab.writeSpec(spec);
});

test("a restore moves the cluster to another address, and the command that it prints undoes it", async () => {
  editSpec(lab, () => spec.controlPlanes.splice(0, 1, { name: "cp1", address: lab.address("cp2") }), spec);
  const said = await ok("restore", "--from", "full.tar.gz", "--yes");
  expect(await readNote(lab)).toBe("first");
  await ok(.../To undo this restore, run: airlock (.*)/.exec(said)[1].split(" "));
  expect(await readNote(lab)).toBe("second");
  await expectReady(lab, ["cp1", "w1"]);
  await expectClean(lab);
});
