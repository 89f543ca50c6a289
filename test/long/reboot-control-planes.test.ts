import { afterEach, expect, test } from "vitest";
import { collect } from "../lab/command";
import { freeAddress } from "../lab/hosts/network";
import { Lab, type Spec } from "../lab/lab";
import { bootIds, cordoned, expectBack, reboot } from "../support/reboots";
import { airlockSucceeds, ETCDCTL, expectClean, expectReady, fails, on, UP, up } from "../support/stack";

let lab: Lab;
afterEach(() => lab?.down());

async function build(hosts: string[], more: (lab: Lab) => Spec) {
  lab = await Lab.start({ name: "reboot-planes", hosts });
  lab.writeSpec({ ...lab.spec(), ...more(lab) });
  await lab.bundle();
  await up(lab);
  await lab.saveKubeconfig();
  await expectReady(lab, hosts);
}

test("three control planes are rebooted one by one, each after etcd is whole again, and no other run gets in", async () => {
  const planes = ["cp1", "cp2", "cp3"];
  await build(planes, () => ({ mirror: undefined, virtualAddress: freeAddress }));
  await on(lab, "cp3", "chmod 666 /etc/modules-load.d/airlock.conf");
  const before = await bootIds(lab);
  const child = lab.spawn(["airlock", "reboot"]);
  const ended = collect(child);
  let rival: Promise<string> | undefined;
  const atEachReboot: Promise<string>[] = [];
  child.stderr.on("data", (text: string) => {
    const [, back] = /(cp\d): healthy/.exec(text) ?? [];
    if (back) atEachReboot.push(on(lab, back, `${ETCDCTL} endpoint health 2>&1`));
    if (back) rival ??= fails(lab, UP);
  });
  const { code, stdout, stderr } = await ended;
  console.log(stdout, stderr);
  expect(code).toBe(0);
  const turns = planes.flatMap((name) => [`${name}: rebooting`, `${name}: healthy`]);
  expect(stderr.match(/cp\d: (rebooting|healthy)/g)).toEqual(turns);
  expect(await Promise.all(atEachReboot)).toEqual(planes.map(() => expect.stringContaining("is healthy")));
  const after = await bootIds(lab);
  expect([planes.filter((name) => before[name] === after[name]), await cordoned(lab)]).toEqual([[], []]);
  await expectBack(lab, planes);
  expect(await rival).toMatch(/another run is changing this machine[\s\S]*airlock reboot/);
  await airlockSucceeds(lab, ["kubeconfig", "--user", "alice", "--out", "alice.conf"]);
});

test("a single node that is also the mirror is rebooted once, with no drain", async () => {
  await build(["cp1"], (lab) => ({ mirror: { ...lab.spec().mirror, host: { address: lab.address("cp1") } } }));
  const { output, booted } = await reboot(lab, ["cp1", "mirror"]);
  expect(output).toContain("cp1: not drained, as it is the only node");
  expect([booted, output.match(/rebooting/g).length, await cordoned(lab)]).toEqual([["cp1"], 1, []]);
  await expectBack(lab, ["cp1"]);
  await expectClean(lab);

  await on(lab, "cp1", "systemctl mask reboot.target");
  const refused = await reboot(lab, [], 1);
  expect([refused.booted, refused.output]).toEqual([
    [],
    expect.stringMatching(/refuses to reboot\s+cause: .*(denied|masked)/),
  ]);
});
