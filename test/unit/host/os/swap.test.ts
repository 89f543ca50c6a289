import { expect, test } from "vitest";
import { compareNoSwap, compareSwap } from "../../../../src/host/os/swap";
import { JOINED, surveyOf } from "../../../support/survey";

const GUARD = "/etc/systemd/system/kubelet.service.d/90-airlock-swap.conf";
const subjects = (findings: { subject: string }[]) => findings.map(({ subject }) => subject);

test("swap is found in use and in fstab", () => {
  const files = { "/etc/fstab": "/a none swap sw\n#/b none swap sw\n/c none swap noauto\n/d / ext4 sw\n" };
  expect(subjects(compareSwap("w1", surveyOf({ swaps: "Filename\n/dev/zram0", files })))).toEqual([
    "swap /dev/zram0",
    "swap /a at boot",
  ]);
});

test.each([
  ["a new machine", {}],
  [
    "a node whose line in fstab an earlier release turned off",
    { files: { ...JOINED, "/etc/fstab": "# Turned off by Airlock: UUID=1 none swap sw 0 0\n" } },
  ],
  [
    "a node with a unit that turns swap on",
    { files: JOINED, "swap at boot": "/etc/systemd/system/multi-user.target.wants/zramswap.service" },
  ],
])("%s is guarded against swap at boot, with no restart", (_, sections) => {
  const findings = compareNoSwap("w1", false, surveyOf(sections));
  expect(findings.map(({ subject, disturbs }) => [subject, disturbs])).toEqual([
    ["swap.target at boot", "nothing"],
    [GUARD, "nothing"],
  ]);
});

test("a node that serves and has no sign of swap is left as it is", () => {
  expect(compareNoSwap("w1", false, surveyOf({ files: JOINED }))).toEqual([]);
});

test("once swap is allowed, the guard goes", () => {
  const survey = surveyOf({ swaps: "Filename\n/dev/zram0", files: { ...JOINED, [GUARD]: "" } });
  expect(compareNoSwap("w1", true, survey)).toMatchObject([{ subject: GUARD, wanted: "absent" }]);
});
