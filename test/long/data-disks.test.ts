import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { eventually } from "../lab/wait";
import {
  airlock,
  airlockSucceeds,
  DESTROY,
  editSpec,
  expectClean,
  expectReady,
  fails,
  on,
  preview,
  readNote,
  startOf,
  succeeds,
  up,
  writeNote,
} from "../support/stack";

// The tests run in order, each from where the last one ended. Lab hosts have no block devices, so each disk is a folder
// that fstab mounts. That of etcd is on another file system than Airlock's records.

const DATA = "/mnt/big-data";
const disk = (source: string, at: string) => `${source} ${at} none bind,nofail`;
const FSTAB = {
  cp1: [disk("/srv/disk", "/var/lib/etcd"), disk("/var/disk", DATA)],
  w1: [disk("/var/other", "/var/lib/kubelet"), disk("/var/disk", DATA)],
};
const HOSTS = ["cp1", "w1"] as const;

let lab: Lab;
let spec: Spec;
const trying = (change: (spec: Spec) => unknown) => editSpec(lab, change, structuredClone(spec));
const writeFstab = (host: string, rows: string[]) =>
  on(lab, host, `echo '${rows.join("\n")}' > /etc/fstab; systemctl daemon-reload`);
const running = (host: string) => on(lab, host, "pgrep -lx 'containerd|kubelet|etcd' | cut -d ' ' -f 2 | sort -u");
const ourUnits = (host: string) =>
  on(lab, host, "cd /etc/systemd/system; find . -name 'var-lib-*' -o -name '*disks*' | sort");

async function powerCut(host: string) {
  await lab.powerOff(host);
  await lab.boot(host);
  await lab.ssh(host, "timeout 60 systemctl is-system-running --wait");
}

beforeAll(async () => {
  lab = await Lab.start({ name: "disks", hosts: [...HOSTS] });
  for (const host of HOSTS)
    await on(lab, host, `mkdir -p /{srv/disk,var/disk,var/other}/lost+found ${DATA} /var/lib/{etcd,kubelet}`);
  spec = editSpec(lab, (edited) => {
    edited.mirror = undefined;
    edited.dataDisks = { etcd: "/var/lib/etcd", runtime: DATA, kubelet: DATA };
    edited.workers[0].dataDisks = { kubelet: "/var/lib/kubelet" };
  });
  await lab.bundle();
});
afterAll(() => lab?.down());

test("a disk that is not mounted is refused, and so is a mount that would hide data", async () => {
  expect(await fails(lab, ["preview"])).toMatch(
    /(cp1|w1): dataDisks.runtime cannot be used\s+cause: nothing is mounted at \/mnt\/big-data\s+fix: +mount the disk/,
  );
  for (const host of HOSTS) await writeFstab(host, FSTAB[host]).then(() => on(lab, host, "mount -a"));
  await on(lab, "cp1", "touch /var/lib/kubelet/.mine");
  const said = await fails(lab, ["preview"]).finally(() => on(lab, "cp1", "rm /var/lib/kubelet/.mine"));
  expect(said).toMatch(/cp1: dataDisks.kubelet cannot be used\s+cause: \/var\/lib\/kubelet holds data/);
});

test("a cluster is built with its data on the disks, and comes back from a power cut", async () => {
  await up(lab);
  await writeNote(lab, "first");
  await on(lab, "cp1", "ls /srv/disk/member/snap/db /var/disk/kubelet/config.yaml /var/disk/containerd/io.*.bolt");
  await on(lab, "w1", "ls /var/other/config.yaml /var/disk/containerd/io.*.bolt");
  await expectClean(lab);
  await powerCut("w1");
  await eventually("w1 to start", 30, async () => expect(await running("w1")).toBe("containerd\nkubelet"));
  expect(await checkPods(lab)).toHaveLength(2);
});

test("a node whose disk would not come back is not rebooted", async () => {
  await writeFstab("w1", [FSTAB.w1[0]]);
  const { code, output } = await airlock(lab, ["reboot", "w1"]).finally(() => writeFstab("w1", FSTAB.w1));
  expect([code, output]).toEqual([1, expect.stringMatching(/w1: not rebooted\s+cause: its data disk at .* missing/)]);
});

test("a node that boots without a disk starts nothing on the empty folder, and the review says why", async () => {
  await on(lab, "cp1", "sync");
  await writeFstab("cp1", ["broken /var/lib/etcd nosuchfs nofail", FSTAB.cp1[1]]);
  await writeFstab("w1", [FSTAB.w1[0]]);
  await Promise.all(HOSTS.map(powerCut));
  try {
    for (const host of HOSTS) await on(lab, host, "! systemctl start kubelet");
    expect([await running("cp1"), await running("w1")]).toEqual(["containerd", ""]);
    expect(await on(lab, "cp1", "ls -A /var/lib/etcd")).toBe("");
    expect(await on(lab, "w1", "ls -A /var/lib/containerd")).toBe("");

    const review = await airlock(lab, ["drift"]);
    expect(review.code).not.toBe(0);
    expect(review.output).toMatch(/the disk of \/var\/lib\/etcd[\s\S]*not mounted/);
    trying((changed) => delete changed.dataDisks.etcd);
    await writeFstab("w1", FSTAB.w1).then(() => on(lab, "w1", "mount -a"));
    expect(await fails(lab, ["preview"])).toMatch(
      /cp1: dataDisks.etcd cannot change\s+cause: .*would start without it/,
    );
    lab.writeSpec(spec);

    await writeFstab("cp1", [disk("/var/other", "/var/lib/etcd"), FSTAB.cp1[1]]);
    await on(lab, "cp1", "mount -a; ! systemctl start kubelet");
    await eventually("the cause in the journal", 10, () =>
      on(lab, "cp1", "journalctl -b | grep 'has no data of etcd, so the kubelet is not started'"),
    );
    expect(await fails(lab, ["preview"])).toMatch(/the disk at \/var\/lib\/etcd has none of etcd's data/);
    expect(await on(lab, "cp1", "ls -A /var/lib/etcd")).toBe("lost+found");
  } finally {
    lab.writeSpec(spec);
    await lab.ssh("cp1", "systemctl stop kubelet; umount /var/lib/etcd");
    for (const host of HOSTS) await writeFstab(host, FSTAB[host]).then(() => on(lab, host, "mount -a"));
    await up(lab);
  }
  expect(await readNote(lab)).toBe("first");
  await expectReady(lab, [...HOSTS]);
});

test("a backup restores onto the disks", async () => {
  await airlockSucceeds(lab, ["backup", "--out", "first.tar.gz"]);
  await writeNote(lab, "second");
  await airlockSucceeds(lab, ["restore", "--from", "first.tar.gz", "--yes"]);
  expect(await readNote(lab)).toBe("first");
  expect(await on(lab, "cp1", "ls /srv/disk")).toBe("lost+found\nmember");
  await on(lab, "cp1", "ls /var/lib/airlock/set-aside/*/etcd/member/snap/db /var/disk/kubelet/config.yaml");
});

test("a disk that is unmounted under a running node stops its kubelet", async () => {
  await on(lab, "w1", "umount --lazy /var/lib/kubelet");
  try {
    await eventually("the kubelet to stop", 20, async () => expect(await running("w1")).toBe("containerd"));
    trying((changed) => changed.workers.pop());
    expect(await fails(lab, ["up", "--yes", "--skip-preview"])).toMatch(
      /w1: not reset\s+cause: its data disk is not mounted at \/var\/lib\/kubelet/,
    );
  } finally {
    lab.writeSpec(spec);
    await on(lab, "w1", "systemctl start kubelet");
  }
});

test("an entry that leaves the spec restarts nothing, and never leaves its data behind", async () => {
  trying((changed) => Object.assign(changed.workers[0].dataDisks, { runtime: false }));
  expect(await fails(lab, ["preview"])).toMatch(/w1: dataDisks.runtime cannot change\s+cause: .*would be left there/);

  // As the guide says.
  await on(lab, "w1", "systemctl disable kubelet");
  await powerCut("w1");
  await on(
    lab,
    "w1",
    `systemctl stop containerd var-lib-containerd.mount; mv -T ${DATA}/containerd /var/lib/containerd`,
  );
  await on(lab, "cp1", "rm /etc/systemd/system/var-lib-kubelet.mount");
  const started = await startOf(lab, "cp1", "kubelet");
  spec.workers[0].dataDisks = { runtime: false, kubelet: false };
  delete spec.dataDisks.etcd;
  lab.writeSpec(spec);
  expect((await preview(lab)).drift).toHaveProperty(["cp1: /etc/systemd/system/var-lib-kubelet.mount"]);
  await up(lab);
  expect(await startOf(lab, "cp1", "kubelet")).toBe(started);
  expect(await on(lab, "cp1", "systemctl show -p BindsTo kubelet")).not.toContain("etcd");
  expect(await ourUnits("w1")).toBe("");
  await expectReady(lab, [...HOSTS]);
  await eventually("no drift", 60, () => expectClean(lab));
});

test("etcd's data is moved onto a disk as the guide says", async () => {
  await writeFstab("cp1", [FSTAB.cp1[1]]);
  await on(lab, "cp1", "systemctl disable kubelet; sync");
  await powerCut("cp1");
  await on(lab, "cp1", `mv -T /srv/disk /var/lib/etcd; mv -T /var/lib/etcd ${DATA}/etcd`);
  spec.dataDisks.etcd = DATA;
  lab.writeSpec(spec);
  await succeeds(lab, ["up", "--yes"]);
  expect(await readNote(lab)).toBe("first");
  await on(lab, "cp1", `[ /var/lib/etcd -ef ${DATA}/etcd ]`);
});

test("decommissioning empties the disks of the cluster's data alone, and leaves them mounted", async () => {
  await on(lab, "cp1", `echo mine > ${DATA}/notes; mkdir /var/lib/etcd/mine; touch /var/lib/etcd/mine/file`);
  const { stack } = JSON.parse(await on(lab, "cp1", "cat /var/lib/airlock/stamps/runtime.json"));
  const said = await succeeds(lab, DESTROY, { AIRLOCK_DECOMMISSION: stack });
  expect(said).toMatch(/cp1: the node is decommissioned. Left on the machine:[\s\S]*big-data\/etcd\/mine/);
  expect(await on(lab, "cp1", `find ${DATA} -type f | sort`)).toBe(`${DATA}/etcd/mine/file\n${DATA}/notes`);
  expect(await on(lab, "cp1", "findmnt -rno TARGET | grep -E '^/(mnt|var/lib)' | sort")).toBe(DATA);
  expect(await ourUnits("cp1")).toBe("");
});
