import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { mountUnit } from "../../../src/files/units";
import { dataDisksSchema } from "../../../src/spec/schema/disks";
import { parse } from "../../../src/spec/schema/parse";
import { onPath } from "../../lab/command";
import { awkwardText, fc } from "../../support/property";

const path = fc
  .string({ unit: fc.constantFrom(..."ab0/_.+@-"), minLength: 1, maxLength: 12 })
  .map((text) => `/${text}`);
const accepted = (etcd: string) => dataDisksSchema.safeParse({ etcd }).data?.etcd as string | undefined;

test.skipIf(!onPath("systemd-escape"))(
  "every mount point that a spec may name gets the unit name that systemd gives it",
  () => {
    const paths = fc
      .sample(
        fc.oneof(
          path,
          awkwardText.map((text) => `/${text}`),
        ),
        1000,
      )
      .flatMap((each) => accepted(each) ?? []);
    expect(paths.length).toBeGreaterThan(200);
    const names = execFileSync("systemd-escape", ["--path", "--suffix=mount", ...paths], { encoding: "utf8" });
    expect(paths.map(mountUnit)).toEqual(names.trim().split(" "));
  },
);

test.each([
  ["/dev/sdb1", /not its device/],
  ["/", /root file system/],
  ["data", /such as \/mnt\/data/],
  ["/mnt/../etc", /such as \/mnt\/data/],
  ["/mnt/a b", /letters, digits/],
  ["/run/disk", /through a reboot/],
  ["/var/lib/kubelet", /must not lie in \/var\/lib\/kubelet/],
  ["/var/lib/etcd/member", /must not lie in \/var\/lib\/etcd/],
  [true, /or false/],
])("%s is no mount point for etcd", (etcd, message) => {
  expect(parse(dataDisksSchema, { etcd }).problems).toMatchObject([
    { path: ["etcd"], message: expect.stringMatching(message) },
  ]);
});

test("a slash at the end is dropped", () => {
  expect(accepted("/var/lib/etcd/")).toBe("/var/lib/etcd");
});
