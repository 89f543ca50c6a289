import { describe, expect, test } from "vitest";
import { compareDisks, noticeDisks } from "../../../../src/host/disks/findings";
import { DISKS_RECORD, type DiskSettings } from "../../../../src/host/disks/folders";
import { refuseDisks } from "../../../../src/host/disks/refusals";
import { JOINED, only, surveyOf } from "../../../support/survey";

const settings = (dataDisks?: object, more: object = {}) =>
  ({ kind: "containerd", version: "2.3.9", settings: {}, dataDisks, ...more }) as DiskSettings;
const host = (rows: string[], files: object = {}, more: object = {}) =>
  surveyOf({ disks: ["mount /", ...rows].join("\n"), files, ...more });
const refusals = (...given: [DiskSettings, ReturnType<typeof host>]) =>
  refuseDisks("cp1", ...given).map(({ summary, fix }) => `${summary}; ${fix}`);
const subjects = (...given: [DiskSettings, ReturnType<typeof host>]) =>
  compareDisks("cp1", ...given).map(({ subject }) => subject);

const ETCD = { kind: "etcd", folder: "/var/lib/etcd", disk: "/data" };
const member = (folder: object) => ({
  ...JOINED,
  "/etc/kubernetes/manifests/etcd.yaml": "",
  [DISKS_RECORD]: JSON.stringify({ format: 1, folders: [folder] }),
});

test("a node with no data disks has no finding, whatever is mounted", () => {
  expect(subjects(settings(), host(["mount /var/lib/etcd", "used /var/lib/etcd"]))).toEqual([]);
});

test("the copy of a drop-in that a unit started with is no stray file", () => {
  const path = "/etc/systemd/system/kubelet.service.d/90-airlock-disks.conf";
  expect(subjects(settings(), host([], { [path]: "", [`/run/airlock-started/kubelet.service${path}`]: "" }))).toEqual([
    path,
  ]);
});

test("a survey with no answer refuses nothing and reports no disk", () => {
  const given = [settings({ etcd: "/var/lib/etcd" }), surveyOf({})] as const;
  expect([refusals(...given), noticeDisks("cp1", ...given)]).toEqual([[], []]);
});

describe("a folder that lies on its disk already is not mounted again", () => {
  const GUARD = ["/etc/systemd/system/kubelet.service.d/90-airlock-disks.conf", DISKS_RECORD];

  test.each([
    ["/var/lib/etcd", []],
    ["/var", []],
    ["/data", ["resolved /data/etcd"]],
  ])("at %s", (etcd, rows) => {
    const given = [settings({ etcd }), host([`mount ${etcd}`, "used /var/lib/etcd", ...rows])] as const;
    expect([refusals(...given), subjects(...given)]).toEqual([[], GUARD]);
  });

  test("by a setting of the host's own Docker", () => {
    const survey = host(["mount /data"], { "/etc/docker/daemon.json": '{"data-root":"/data/docker/"}' });
    const docker = settings({ runtime: "/data" }, { kind: "docker" });
    expect([refusals(docker, survey), subjects(docker, survey).filter((each) => /mount|disk of/.test(each))]).toEqual([
      [],
      [],
    ]);
  });
});

test.each([
  [
    "a disk whose name only starts alike",
    settings({ etcd: "/data" }),
    ["mount /data2"],
    /nothing is mounted at \/data;/,
  ],
  ["data that a mount would hide", settings({ etcd: "/data" }), ["mount /data", "used /var/lib/etcd"], /would hide/],
  [
    "someone else's mount",
    settings({ etcd: "/data" }),
    ["mount /data", "mount /var/lib/etcd"],
    /set dataDisks.etcd to \/var/,
  ],
  [
    "a link to another place",
    settings({ etcd: "/data" }),
    ["mount /data", "resolved /srv/etcd"],
    /a link to \/srv\/etcd/,
  ],
  [
    "the host's own runtime",
    settings({ runtime: "/data" }, { adopted: true }),
    ["mount /data"],
    /set root in runtime.settings/,
  ],
  [
    "a root on another disk",
    settings({ runtime: "/data" }, { settings: { root: "/srv/c" } }),
    ["mount /data"],
    /\/srv\/c, which is not on/,
  ],
])("%s is refused", (_name, wanted, rows, message) => {
  expect(refusals(wanted, host(rows))).toEqual(only(message));
});

describe("an entry that leaves the spec", () => {
  const bound = member({ ...ETCD, source: "/data/etcd" });
  const hasData = { present: "/var/lib/etcd/member" };

  test.each([undefined, { etcd: "/other" }])("is refused while its data is behind a bind mount: %j", (next) => {
    const survey = host(["mount /data", "mount /other", "mount /var/lib/etcd", "used /var/lib/etcd"], bound, hasData);
    expect(refusals(settings(next), survey)).toEqual(only(/cannot change: .*\/data\/etcd, and would be left there/));
  });

  test("is refused while its disk is away, since etcd would start empty", () => {
    expect(refusals(settings(), host([], bound))).toEqual(only(/would start without it/));
  });

  test("is taken out once the data has been moved back", () => {
    const given = [settings(), host(["mount /data", "used /var/lib/etcd"], bound, hasData)] as const;
    expect([refusals(...given), subjects(...given)]).toEqual([[], ["the disk of /var/lib/etcd", DISKS_RECORD]]);
  });
});

test("a disk that fstab does not list is a notice", () => {
  const found = (rows: string[]) =>
    noticeDisks("cp1", settings({ etcd: "/data" }), host(rows)).map((each) => each.found);
  expect(found(["mount /data"])).toEqual(["mounted until the next boot"]);
  expect(found(["mount /data", "unit data.mount"])).toEqual([]);
});
