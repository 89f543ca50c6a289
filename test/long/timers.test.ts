import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { generateIdentity, identityToRecipient } from "age-encryption";
import { afterAll, beforeAll, expect, test } from "vitest";
import { freeAddress } from "../lab/hosts/network";
import { Lab, type Spec } from "../lab/lab";
import { eventually } from "../lab/wait";
import { createReviewerKey, expectSameFindings, reviewByBaseline, writeBaseline } from "../support/review";
import {
  airlockSucceeds,
  apply,
  ETCDCTL,
  editSpec,
  expectClean,
  fails,
  kubectl,
  on,
  readNote,
  UP,
  up,
  writeNote,
} from "../support/stack";
import { age } from "./ageing";

// Three control planes that keep themselves. The tests run in order, each from where the last one ended.

const PLANES = ["cp1", "cp2", "cp3"];
const BACKUPS = "/var/lib/airlock/backups";
let lab: Lab;
let spec: Spec;

const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, spec);
const filesIn = async (host: string, folder: string) => (await on(lab, host, `ls -d ${folder}/*.backup`)).split("\n");
const copiesOf = (host: string) => filesIn("mirror", `/var/lib/airlock-backups/*/${host}`);
const numbers = (files: string[]) => files.map((file) => Number(/(\d+)-\w+\.backup$/.exec(file)?.[1]));
const start = (host: string, job: string) => lab.ssh(host, `systemctl start airlock-${job}.service`);
const lastRun = async (host: string, job: string) =>
  JSON.parse(await on(lab, host, `cat /var/lib/airlock/timers/${job}.json`));

beforeAll(async () => {
  lab = await Lab.start({ name: "timers", hosts: ["mirror", ...PLANES], packages: ["age"] });
  const identity = await generateIdentity();
  writeFileSync(join(lab.folder, "identity"), `${identity}\n`);
  spec = {
    ...lab.spec(),
    virtualAddress: freeAddress,
    drift: { reviewerKey: await createReviewerKey(lab) },
    apiServer: { encryptionKeys: [{ name: "first", secretKey: btoa("k".repeat(32)) }] },
    backups: { keep: 2, recipients: [await identityToRecipient(identity)], copyTo: { address: lab.address("mirror") } },
    certificates: { autoRenew: true },
    etcd: { defragment: "Sun 04:00" },
  };
  lab.writeSpec(spec);
  await lab.bundle();
  await up(lab);
  await writeBaseline(lab);
});
afterAll(() => lab?.down());

test("the first up proves the backups: each control plane has an encrypted one, and the other machine its copy", async () => {
  for (const host of PLANES) {
    const [[own], [copy]] = [await filesIn(host, BACKUPS), await copiesOf(host)];
    expect(await on(lab, host, `head -n 1 ${own}`)).toBe("age-encryption.org/v1");
    expect(await on(lab, "mirror", `sha256sum < ${copy}`)).toBe(await on(lab, host, `sha256sum < ${own}`));
    expect((await on(lab, host, "systemctl list-timers --no-legend 'airlock-*'")).split("\n")).toHaveLength(3);
    expect(await on(lab, host, "pgrep -fc '/etc/airlock/[t]imers' || true")).toBe("0");
  }
  const { lines, report } = await expectSameFindings(lab);
  expect(lines).toEqual([]);
  expect(Date.now() - Date.parse(report.site.backup?.takenAt ?? "")).toBeLessThan(600_000);
});

test("a control plane's key can add a copy, and can neither read one nor run a command", async () => {
  const options = "-o UserKnownHostsFile=/var/lib/airlock/timers/known_hosts -o HostKeyAlias=airlock-backups";
  const login = `ssh ${options} -i /var/lib/airlock/timers/copy-key airlock-backup@${lab.address("mirror")}`;
  expect((await lab.ssh("cp1", `${login} ls < /dev/null`)).stdout).toContain("this login only takes backups");
  expect((await lab.ssh("cp1", `echo x | ${login} 20270101T000000Z 00`)).stdout).toContain("it arrived damaged");
  expect(await copiesOf("cp1")).toHaveLength(1);
});

test("systemd starts the backups by itself, and only the newest are kept in both places", async () => {
  await writeNote(lab, "in the backup");
  await start("cp1", "backup");
  edit(() => Object.assign(spec.backups, { schedule: "minutely", maxAgeHours: 49 }));
  await up(lab);
  await eventually("a third backup", 150, async () => expect(numbers(await copiesOf("cp1"))[0]).toBeGreaterThan(1));
  edit(() => Object.assign(spec.backups, { schedule: "daily" }));
  await up(lab);
  await eventually("the last run to end", 90, async () => {
    const kept = numbers(await filesIn("cp1", BACKUPS));
    expect([kept.length, kept]).toEqual([2, numbers(await copiesOf("cp1"))]);
  });
  await writeBaseline(lab);
});

test("a failed timer, a stopped one and a backup that is too old show in the review, and up mends them", async () => {
  await on(lab, "cp1", "iptables -I OUTPUT -p tcp --dport 22 -j REJECT");
  expect((await start("cp1", "backup")).code).not.toBe(0);
  await on(lab, "cp1", "iptables -D OUTPUT -p tcp --dport 22 -j REJECT");
  await on(lab, "cp2", "systemctl disable --now airlock-backup.timer");
  await on(lab, "cp3", `cd ${BACKUPS}; for f in *.backup; do mv $f \${f%%-*}-20200101T000000Z.backup; done`);
  const { code, lines, report } = await expectSameFindings(lab);
  expect([code, lines.toSorted()]).toEqual([
    2,
    [
      "drift cp1: the last run of airlock-backup.service",
      "drift cp2: airlock-backup.timer",
      "drift cp2: airlock-backup.timer at boot",
      "drift cp3: its last backup",
    ],
  ]);
  expect(JSON.stringify(report)).toMatch(/the backup was taken, and not copied to 10.77.0.5: .*refused/);
  await up(lab);
  expect((await reviewByBaseline(lab)).lines).toEqual([]);
});

test("certificates that are nearly due are renewed, by one control plane at a time", async () => {
  const certificate = "/etc/kubernetes/pki/apiserver.crt";
  await start("cp1", "renew-certificates");
  expect((await lastRun("cp1", "renew-certificates")).said).toMatch(/nothing is due: .* 36\d days/);
  for (const host of PLANES) await age(lab, host, host, certificate, 33);
  let [isRunning, fewest] = [true, 3];
  const watched = (async () => {
    const probes = PLANES.map((host) => `curl -skf -m 5 https://${lab.address(host)}:6443/readyz`).join("; ");
    while (isRunning)
      fewest = Math.min(fewest, (await lab.run(["sh", "-c", `${probes}; sleep 0.5`])).stdout.length / 2);
  })();
  await Promise.all(PLANES.map((host) => start(host, "renew-certificates")));
  isRunning = false;
  await watched;
  for (const host of PLANES)
    expect(await lastRun(host, "renew-certificates")).toMatchObject({
      result: "succeeded",
      said: expect.stringMatching(/^renewed: .* 36\d days/),
    });
  expect(fewest).toBe(2);
  await eventually("a clean preview", 60, () => expectClean(lab));
});

test("etcd is defragmented", async () => {
  const junk = [1, 2, 3, 4, 5, 6].map((n) => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: `junk-${n}`, labels: { junk: "yes" } },
    data: { a: "x".repeat(200_000) },
  }));
  await apply(lab, ...junk);
  await lab.must(["kubectl", "delete", "configmap", "-l", "junk"]);
  const { metadata } = JSON.parse(await lab.must(["kubectl", "get", "--raw", "/api/v1/namespaces"]));
  await on(lab, "cp2", `${ETCDCTL} compact --physical ${metadata.resourceVersion}`);
  await start("cp2", "defragment");
  const [, before, after] = /had (\d+) KiB, and has (\d+) KiB/.exec((await lastRun("cp2", "defragment")).said) ?? [];
  expect(Number(before) - Number(after)).toBeGreaterThan(1000);
});

test("a schedule that systemd does not take is refused, and a job that leaves the spec leaves the machines", async () => {
  edit(() => Object.assign(spec.etcd, { defragment: "*-02-30 02:00" }));
  expect(await fails(lab, UP)).toMatch(/etcd.defragment: systemd on cp\d does not take \*-02-30/);
  edit(() => Object.assign(spec, { etcd: undefined, certificates: undefined }));
  await up(lab);
  expect(await on(lab, "cp3", "ls /etc/airlock/timers")).toBe("backup.sh");
});

test("the cluster is restored from the copy on the other machine", async () => {
  const copy = (await copiesOf("cp2")).at(-1);
  await writeNote(lab, "after the backup");
  await airlockSucceeds(lab, [
    "restore",
    `--from=${lab.address("mirror")}:${copy}`,
    "--identity=identity",
    "--no-snapshot",
    "--yes",
  ]);
  expect(await readNote(lab)).toBe("in the backup");
  expect((await kubectl(lab, "get", "nodes")).items).toHaveLength(3);
  await eventually("a clean preview", 90, () => expectClean(lab));
});

test("without backups in the spec, the timers and the keys are gone, and the backups stay", async () => {
  const before = [await filesIn("cp1", BACKUPS), await copiesOf("cp1")];
  edit(() => delete spec.backups);
  await up(lab);
  expect(await on(lab, "cp1", "systemctl list-unit-files --no-legend 'airlock-*.timer' || true")).toBe("");
  await on(lab, "mirror", "test ! -e /usr/local/lib/airlock-backup");
  expect([await filesIn("cp1", BACKUPS), await copiesOf("cp1")]).toEqual(before);
});
