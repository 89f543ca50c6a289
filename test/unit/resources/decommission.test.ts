import { expect, test } from "vitest";
import { wipes } from "../../../src/resources/decommission";
import { optionsIn } from "../../../src/run/environment";
import { Run } from "../../../src/run/run";
import { hostOf } from "../../../src/ssh/host";

function asked(value: string | undefined, state = "ours", isUp = false) {
  const run = new Run(optionsIn({ AIRLOCK_DECOMMISSION: value }));
  if (isUp) {
    run.roster.announceHost(hostOf("cp1", "192.0.2.11"));
    run.roster.announce({ hostRole: "runtime", machines: [{ name: "cp1", address: "192.0.2.11" }] });
  }
  const said: string[] = [];
  const step = { run, stack: "edge/site", warn: (text: string) => said.push(text) };
  return [wipes("w1", { state } as never, step as never), ...said];
}

test("a machine is wiped only by a destroy that names its stack", () => {
  expect([asked(undefined), asked(""), asked("edge/site")]).toEqual([[false], [false], [true]]);
  expect(asked("edge/site", "ours", true)).toEqual([false, expect.stringContaining("only in pulumi destroy")]);
});

test.each(["1", "true", "site", "edge/other", "edge/*"])("%s stops the destroy", (value) => {
  expect(() => asked(value)).toThrow("set it to edge/site");
});

test.each(["kept", "gone"])("a machine that is %s is named, and not wiped", (state) => {
  expect(asked("edge/site", state)).toEqual([false, expect.stringContaining("w1: not decommissioned")]);
});
