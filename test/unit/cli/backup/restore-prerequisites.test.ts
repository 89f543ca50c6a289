import { expect, test } from "vitest";
import { packagesToInstall } from "../../../../src/cli/backup/restore-prerequisites";
import { JOINED, surveyOf } from "../../../support/survey";

test("a restore needs no package that the drift policy holds back", () => {
  const packages = [{ name: "socat.deb", digest: "sha256:1" }];
  const node = { host: { name: "w1" }, packages, survey: surveyOf({ files: JOINED }) };
  const needed = (policy: object) => packagesToInstall(node, { accept: [], maxDisruption: "drain", ...policy });
  expect(needed({})).toEqual(packages);
  expect(needed({ accept: [{ node: "w1", subject: "*socat.deb" }] })).toEqual([]);
  expect(needed({ maxDisruption: "none" })).toEqual([]);
});
