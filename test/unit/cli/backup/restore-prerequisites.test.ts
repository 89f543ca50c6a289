import { expect, test } from "vitest";
import { packagesNeededBy } from "../../../../src/cli/backup/restore-prerequisites";
import { stampPath } from "../../../../src/host/stamp";
import { JOINED, surveyOf } from "../../../support/survey";

const packages = [{ name: "socat.deb", digest: "sha256:1" }];
const BUILT = { ...JOINED, [stampPath("runtime")]: JSON.stringify({ format: 1 }) };

function needed(policy: object, files: object = BUILT) {
  const node = { host: { name: "w1" }, role: "worker", packages, survey: surveyOf({ files }) };
  return packagesNeededBy(node, { accept: [], maxDisruption: "drain", ...policy });
}

test("a restore needs every package for a blank machine, whatever the drift policy accepts", () => {
  expect(needed({ accept: [{ node: "w1", subject: "*socat.deb" }] }, {})).toEqual(packages);
});

test("a restore needs no package that the drift policy holds back", () => {
  expect(needed({})).toEqual(packages);
  expect(needed({ accept: [{ node: "w1", subject: "*socat.deb" }] })).toEqual([]);
  expect(needed({ maxDisruption: "none" })).toEqual([]);
});
