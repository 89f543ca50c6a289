import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { checkout } from "../lab/cache";
import { collect } from "../lab/command";
import { Lab, type Spec } from "../lab/lab";
import { installAirlock } from "../lab/operator/workspace";
import { RELEASES, releasedBuild } from "../lab/release";
import { eventually } from "../lab/wait";
import {
  airlock,
  airlockSucceeds,
  ETCDCTL,
  editSpec,
  expectClean,
  expectReady,
  fails,
  on,
  preview,
  pulumi,
  UP,
  up,
} from "../support/stack";

// Hosts that allow one SSH session, a rival run, a full disk, and a large etcd under load. The tests run in order.

const HOSTS = ["mirror", "cp1", "w1"];
const MIB = 2 ** 20;
let lab: Lab;
let spec: Spec;
const withTtl = (ttl: string) => ({ ...spec, apiServer: { extraArgs: { "event-ttl": ttl } } });
const apiServer = () => on(lab, "cp1", "pgrep -a kube-apiserver");

beforeAll(async () => {
  lab = await Lab.start({ name: "strain", hosts: HOSTS });
  spec = editSpec(lab, () => {});
  await lab.bundle();
  for (const host of HOSTS)
    await on(lab, host, "echo MaxSessions 1 > /etc/ssh/sshd_config.d/a.conf; systemctl restart ssh");
});
afterAll(() => lab?.down());

test("a cluster is built on hosts that allow one SSH session", async () => {
  expect(await on(lab, "cp1", "sshd -T | grep maxsessions")).toBe("maxsessions 1");
  await up(lab);
  await expectReady(lab, ["cp1", "w1"]);
  await expectClean(lab);
});

test("of two runs at once with different specs, one is refused, and the other's setting runs", async () => {
  // Pulumi's own lock keeps two runs of one state apart, so the rival has a copy of it.
  for (const part of ["backend", "stack"])
    cpSync(join(lab.home, part), join(lab.home, `rival-${part}`), { recursive: true, verbatimSymlinks: true });
  writeFileSync(join(lab.home, "rival-stack/cluster.yaml"), stringify(withTtl("3h")));
  lab.writeSpec(withTtl("2h"));
  const rival = { PULUMI_BACKEND_URL: pathToFileURL(join(lab.home, "rival-backend")).href };
  const [ours, theirs] = await Promise.all([
    pulumi(lab, UP),
    pulumi(lab, [...UP, "--stack=dev", "--cwd=../rival-stack"], rival),
  ]);
  const [winner, loser] = ours.code === 0 ? [ours, theirs] : [theirs, ours];
  expect(winner.code, winner.output).toBe(0);
  expect(loser.output).toContain("another run is changing this machine");
  expect(await apiServer()).toContain(`--event-ttl=${winner === ours ? "2h" : "3h"}`);
  expect((await preview(lab)).steps.length > 0).toBe(winner === theirs);
  await up(lab);
  expect(await apiServer()).toContain("--event-ttl=2h");
});

test.each(["/etc/airlock", "/var/lib/airlock/generated", "/etc/kubernetes"])(
  "a change that finds the disk of %s full says so, and the next up makes it",
  async (folder) => {
    const ttl = `${folder.length}h`;
    await on(
      lab,
      "cp1",
      `mkdir -p /run/small; mount -t tmpfs -o size=2m tmpfs /run/small; cp -aT ${folder} /run/small
      mount --bind /run/small ${folder}; cat /dev/zero > ${folder}/filler || true`,
    );
    lab.writeSpec(withTtl(ttl));
    const said = await fails(lab, UP);
    expect(said).toMatch(/cp1: .*\s+cause: .*is full/);
    await eventually("the API server", 60, () => lab.must(["kubectl", "get", "--raw=/readyz"]));
    await on(lab, "cp1", `rm ${folder}/filler`);
    await up(lab);
    await on(
      lab,
      "cp1",
      `umount -l ${folder}; cp -aT /run/small ${folder}; umount -l /run/small; systemctl restart kubelet`,
    );
    expect(await apiServer()).toContain(`--event-ttl=${ttl}`);
    await eventually("a clean preview", 60, () => expectClean(lab));
  },
);

describe("with 195 MiB in etcd, under load, and its port blocked on the node's own address", () => {
  let acknowledged: string[];

  beforeAll(async () => {
    await on(lab, "cp1", "rm /etc/ssh/sshd_config.d/a.conf; systemctl restart ssh");
    const isSmall = `[ "$(stat -c %s /var/lib/etcd/member/snap/db)" -lt ${195 * MIB} ]`;
    await on(
      lab,
      "cp1",
      `n=0; while ${isSmall}; do head -c 750000 /dev/urandom | base64 | ${ETCDCTL} put filler-$((n += 1)); done`,
    );
    await lab.saveKubeconfig();
    const writer = lab.spawn(["node", join(__dirname, "../full/writer-program.js")]);
    const ended = collect(writer);
    let written = "";
    writer.stdout.on("data", (chunk) => {
      written += chunk;
    });
    const rule = `OUTPUT -d ${lab.address("cp1")} -p tcp --dport 2379 --syn -j REJECT`;
    const start = Date.now();
    try {
      await eventually("a steady load", 60, () => expect(written).toContain("load-200\n"));
      await on(lab, "cp1", `iptables -I ${rule}`);
      acknowledged = written.split("\n").slice(0, -1);
      await airlockSucceeds(lab, ["backup", "--out", "sound.tar.gz"]);
      const rate = written.split("\n").length / ((Date.now() - start) / 1000);
      console.log(`${rate.toFixed(1)} writes a second, ${acknowledged.length} before the backup`);
      await installAirlock(lab.home, await releasedBuild(RELEASES[0]));
      for (const count of [1, 2, 3, 4]) await airlockSucceeds(lab, ["backup", "--out", `copy-${count}.tar.gz`]);
    } finally {
      writer.kill();
      await ended;
      await installAirlock(lab.home, checkout);
      await on(lab, "cp1", `iptables -D ${rule}`);
    }
  });

  test.each([1, 2, 3, 4])("copy %i of the live file, by the first release, does not pass for sound", async (count) => {
    const { output } = await airlock(lab, ["restore", "--from", `copy-${count}.tar.gz`]);
    console.log(output);
    expect(output).toMatch(/does not restore, so nothing was changed|WARNING: it is a copy of etcd's file/);
  });

  test("a backup gives back every write that was acknowledged before it", async () => {
    await airlockSucceeds(lab, ["restore", "--from", "sound.tar.gz", "--yes"]);
    const listed = await lab.must(["kubectl", "get", "configmaps", "--selector=load", "--output=name"]);
    expect(acknowledged.filter((name) => !listed.includes(`configmap/${name}\n`))).toEqual([]);
    await expectClean(lab);
  });
});
