import { X509Certificate } from "node:crypto";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { credentialsIn } from "../../src/kube/kubeconfig";
import { collect } from "../lab/command";
import { Lab } from "../lab/lab";
import { eventually } from "../lab/wait";
import { buildDeb } from "../support/debs";
import { bootIds, cordoned, expectBack, reboot } from "../support/reboots";
import {
  airlock,
  apply,
  editSpec,
  expectClean,
  expectReady,
  fails,
  kubectl,
  on,
  succeeds,
  UP,
  up,
} from "../support/stack";
import { deployShop, keepCalling, shopBudget } from "./web";

// Logins for people, package updates and rolling reboots. The tests run in order, on one cluster.

const NODES = ["cp1", "w1", "w2"];
const DAY_MS = 86_400_000;
let lab: Lab;

async function carry(version: string, postinst?: string) {
  const packages = [await buildDeb(join(lab.home, "debs"), "acme", version, postinst)];
  editSpec(lab, (spec) => Object.assign(spec, { carry: { packages } }));
  await lab.bundle();
}

const onNodes = (script: string) => Promise.all(NODES.map((node) => on(lab, node, script)));

beforeAll(async () => {
  lab = await Lab.start({ name: "maintenance", hosts: ["mirror", ...NODES] });
  await carry("1.9");
  await up(lab);
  await lab.saveKubeconfig();
  await expectReady(lab, NODES);
});
afterAll(() => lab?.down());

describe("airlock kubeconfig", () => {
  async function issue(user: string, ...flags: string[]) {
    const args = ["kubeconfig", "--user", user, "--out", `${user}.conf`, ...flags];
    const result = await airlock(lab, args);
    console.log(`$ airlock ${args.join(" ")}\n${result.output}`);
    return result;
  }
  const fileOf = (user: string) => join(lab.folder, `${user}.conf`);
  const as = (user: string, ...args: string[]) => lab.run(["kubectl", `--kubeconfig=${user}.conf`, ...args]);
  const endOf = (user: string) =>
    new Date(new X509Certificate(credentialsIn(readFileSync(fileOf(user), "utf8")).certificate).validTo);

  test("a login is refused until a RoleBinding grants it, and again when that is gone", async () => {
    const { code, output } = await issue("alice", "--group", "developers", "--group", "on call, EU", "--expires=12h");
    expect(code, output).toBe(0);
    expect(statSync(fileOf("alice")).mode & 0o777).toBe(0o600);
    expect(Math.abs(endOf("alice").getTime() - Date.now() - DAY_MS / 2)).toBeLessThan(400_000);
    expect(output).not.toContain("Warning");
    const { username, groups } = JSON.parse((await as("alice", "auth", "whoami", "-o", "json")).stdout).status.userInfo;
    expect([username, groups.sort()]).toEqual(["alice", ["developers", "on call, EU", "system:authenticated"]]);
    expect((await as("alice", "get", "pods")).stderr).toContain('User "alice" cannot list resource "pods"');

    await lab.must(["sh", "-c", /kubectl create rolebinding .*/.exec(output)[0]]);
    await eventually("the grant", 20, async () => expect((await as("alice", "get", "pods")).code).toBe(0));
    expect((await as("alice", "get", "pods", "-n", "kube-system")).stderr).toContain("Forbidden");
    await lab.must(["kubectl", "delete", "rolebinding", "alice-view"]);
    await eventually("its end", 20, async () => expect((await as("alice", "get", "pods")).code).toBe(1));
    const { items } = await kubectl(lab, "get", "certificatesigningrequests");
    expect(items.filter(({ metadata }) => metadata.name.startsWith("airlock"))).toEqual([]);
  });

  test("it tells of rights that a group has, and of an end that the signer has moved", async () => {
    await lab.must(["kubectl", "create", "rolebinding", "editors", "--clusterrole=edit", "--group=developers"]);
    const { output } = await issue("bob", "--group", "developers", "--expires", "900d");
    expect(output).toContain("ClusterRole edit in default, as the group developers (RoleBinding editors)");
    expect(output).toContain("Warning: the login ends before --expires 900d");
    expect(output).toContain(`until ${endOf("bob").toISOString().slice(0, 10)}`);
    expect(endOf("bob").getTime()).toBeLessThan(Date.now() + 366 * DAY_MS);
  });

  test("an administrator's login takes --admin", async () => {
    const { code, output } = await issue("carol", "--group", "kubeadm:cluster-admins");
    expect([code, existsSync(fileOf("carol"))]).toEqual([1, false]);
    expect(output).toMatch(/carol would be an administrator[\s\S]*ClusterRole cluster-admin everywhere/);
    await issue("carol", "--group", "kubeadm:cluster-admins", "--admin");
    expect((await as("carol", "get", "nodes")).code).toBe(0);
  });

  test("an operator that reaches only SSH has the login tested through a control plane", async () => {
    const rule = ["ipproto", "tcp", "dport", "6443", "prohibit"];
    await lab.must(["ip", "rule", "add", ...rule]);
    const { output } = await issue("dave").finally(() => lab.must(["ip", "rule", "delete", ...rule]));
    expect(output).toMatch(/Wrote dave.conf[\s\S]*the login was tested through cp1/);
    expect((await as("dave", "auth", "whoami")).stdout).toContain("dave");
  });
});

describe("a new version of a package", () => {
  const tried = "date +%s.%N >> /var/tmp/tried";

  test("that fails on one node is not tried on the others", async () => {
    await carry("1.10", `${tried}; echo 'acme cannot migrate its data' >&2; exit 1`);
    const output = await fails(lab, UP);
    console.log(output);
    expect(output).toMatch(/cannot install acme_1.10_all.deb[\s\S]*acme cannot migrate its data/);
    const marks = await onNodes("cat /var/tmp/tried 2>/dev/null || true; rm -f /var/tmp/tried");
    expect(marks.filter(Boolean)).toHaveLength(1);
  });

  test("that stops the runtime is not tried on the others either", async () => {
    await carry("1.10.1", `${tried}; systemctl stop containerd`);
    const output = await fails(lab, UP).finally(() => onNodes("systemctl start containerd"));
    expect(output).toMatch(/containerd.service.* does not answer/);
    const marks = await onNodes("cat /var/tmp/tried 2>/dev/null || true; rm -f /var/tmp/tried");
    expect(marks.filter(Boolean)).toHaveLength(1);
    await expectReady(lab, NODES);
  });

  test("is previewed, installed on one node at a time and read back, and the review asks for the reboot", async () => {
    const asks = `grep -q cp1 /etc/hostname || { touch /run/reboot-required; echo acme > /run/reboot-required.pkgs; }`;
    await carry("1.11", `${tried}; sleep 3; ${tried}; ${asks}`);
    expect(await succeeds(lab, ["preview"])).toContain("package acme_1.11_all.deb");
    const output = await up(lab);
    console.log(output);
    expect(output).toContain("w2: installed acme 1.11");
    expect(await onNodes("dpkg-query -W -f '${db:Status-Status} ${Version}' acme")).toEqual(
      NODES.map(() => "installed 1.11"),
    );
    const times = (await onNodes("cat /var/tmp/tried")).sort().flatMap((text) => text.split("\n").map(Number));
    expect([times.length, times]).toEqual([6, times.toSorted((a, b) => a - b)]);

    const review = (await airlock(lab, ["drift"])).output;
    console.log(review);
    expect(review.match(/\S+(?=: its last boot)/g)).toEqual(["w1", "w2"]);
    expect(await succeeds(lab, ["preview", "--expect-no-changes"])).toContain("airlock reboot w1");
  });
});

describe("airlock reboot", () => {
  test("a dry run changes nothing", async () => {
    const { output, booted } = await reboot(lab, ["--needed", "--dry-run"]);
    expect(output).toMatch(/cp1 +skip +it needs no reboot\nw1 +reboot +\/run\/reboot-required exists, for acme/);
    expect([booted, await cordoned(lab)]).toEqual([[], []]);
    await onNodes("test ! -e /var/lib/airlock/reboot.json");
  });

  test("--needed reboots those nodes with no failed request, though each replica has only one node to run on", async () => {
    const address = await deployShop(lab, "IfNotPresent", { isSpread: true });
    const stopCalling = await keepCalling(lab, "cp1", address);
    const { booted } = await reboot(lab, ["--needed"]);
    const { answered, failed } = await stopCalling();
    console.log(`${answered} requests answered, ${failed.length} failed`);
    expect([booted, failed, await cordoned(lab)]).toEqual([["w1", "w2"], [], []]);
    expect(answered).toBeGreaterThan(40);
    await expectBack(lab, NODES);
    await expectClean(lab);
  });

  test("a node that cannot be drained stays in service, and is not rebooted", async () => {
    await lab.must(["kubectl", "rollout", "status", "deployment/shop", "--timeout=60s"]);
    await apply(lab, shopBudget(2));
    lab.writeSpec({ ...lab.spec(), drainTimeout: 10 });
    const { output, booted } = await reboot(lab, ["w1"], 1).finally(() =>
      lab.must(["kubectl", "delete", "poddisruptionbudget/shop", "deployment/shop"]),
    );
    expect(output).toMatch(/w1: not drained within 10 s[\s\S]*disruption budget[\s\S]*run this command again/);
    expect([booted, await cordoned(lab)]).toEqual([[], []]);
  });

  test("after Ctrl-C, and after a node that is late, it goes on and reboots none twice; a person's cordon stays", async () => {
    lab.writeSpec(lab.spec());
    await lab.must(["kubectl", "cordon", "w2"]);
    const late = "/etc/systemd/system/ssh.service.d";
    await on(lab, "w1", `mkdir ${late}; printf '[Service]\\nExecStartPre=sleep 30\\n' > ${late}/late.conf`);
    const boots = async () => (await onNodes("journalctl --list-boots -q | wc -l")).map(Number);
    const before = await boots();

    const child = lab.spawn(["airlock", "reboot"]);
    const ended = collect(child);
    child.stderr.on("data", (text) => /cp1: booted/.test(text) && child.kill("SIGINT"));
    const first = await ended;
    console.log(first.stdout, first.stderr);
    expect([first.code, first.stderr]).toEqual([1, expect.stringContaining("the rolling reboot was interrupted")]);

    const second = await airlock(lab, ["reboot", "--timeout", "15"]);
    console.log(second.output);
    expect(second.output).toMatch(/cp1 +check[\s\S]*w1: not back 15 s after it was told to reboot/);
    expect([second.code, await cordoned(lab)]).toEqual([1, ["w1", "w2"]]);
    const { w2 } = await bootIds(lab, ["w2"]);
    expect((await kubectl(lab, "get", "node/w2")).status.nodeInfo.bootID).toBe(w2);
    expect(second.output).not.toContain("w2: ");

    const third = await airlock(lab, ["reboot"]);
    console.log(third.output);
    expect(third.output).toMatch(/w1 +check[\s\S]*cp1 +skip[\s\S]*Healthy after an earlier reboot: w1.*\./);
    expect([await boots(), await cordoned(lab)]).toEqual([before.map((count) => count + 1), ["w2"]]);
    await expectBack(lab, NODES);
    await onNodes("test ! -e /var/lib/airlock/reboot.json");
  });

  test("the mirror's machine is rebooted when it is named", async () => {
    expect((await reboot(lab, ["mirror"])).booted).toEqual(["mirror"]);
    await on(lab, "w2", `curl -sk https://${lab.address("mirror")}:5000/v2/ | grep -q UNAUTHORIZED`);
  });

  test("no node goes while another is down, and a dry run says so too", async () => {
    await on(lab, "w2", "systemctl stop kubelet");
    await eventually("w2 to be NotReady", 90, async () =>
      expect((await kubectl(lab, "get", "node/w2")).status.conditions.at(-1).status).toBe("Unknown"),
    );
    expect((await reboot(lab, ["w1", "--dry-run"], 1)).output).toMatch(
      /too much of the cluster would be down\s+cause: w2 is down/,
    );
    expect((await reboot(lab, ["--dry-run"])).output).toMatch(/NOTES\nw2 /);
  });
});
