import { expect, test } from "vitest";
import { Failure } from "../../../../src/base";
import { choose } from "../../../../src/cli/backup/backup";
import { STAMPS } from "../../../../src/files/places";
import { JOINED, surveyOf } from "../../../support/survey";

const host = { name: "cp1", address: "192.0.2.11", ssh: {} };
const member = (stamp: object) => ({ ...JOINED, [`${STAMPS}/member.json`]: JSON.stringify({ format: 1, ...stamp }) });

test.each([
  [{}, "has not joined a cluster"],
  [member({ cluster: "other", role: "control-plane" }), "belongs to the cluster other"],
  [member({ cluster: "edge", role: "worker" }), "is a worker"],
])("a machine that holds nothing to back up is named, with the reason: %#", (files, reason) => {
  expect(() => choose("edge", [{ host, survey: surveyOf({ files }) }], [])).toThrow(`at 192.0.2.11 ${reason}`);
});

test("a login that fails keeps its own remedy", () => {
  expect(() => choose("edge", [], [new Failure("cp1: refused", "no such user", "check ssh.user")])).toThrow(
    /fix: +check ssh.user/,
  );
});
