import { mkdirSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { must } from "../lab/command";
import { prepareMachine } from "../lab/machine";
import { recordingScripts, scriptsFolder, shellCheck } from "../lab/operator/shellcheck";
import { checkout, scratchFolder } from "../support/cluster-file";

// Every scenario ends with this check of the scripts that it has run. Here the check itself is tested.

async function checked(program: string) {
  await prepareMachine();
  const folder = scratchFolder();
  mkdirSync(scriptsFolder(folder));
  await must([process.execPath, "-e", program], { cwd: checkout, env: recordingScripts(folder) });
  return { scripts: readdirSync(scriptsFolder(folder)).length, objections: await shellCheck(folder) };
}

test("the survey is recorded as one script, and passes", async () => {
  const program = 'require("./dist/host/survey/script").surveyScript("192.0.2.11", true).text';
  expect(await checked(program)).toEqual({ scripts: 1, objections: "" });
});

test("an unquoted variable in a part of a script is found, each time", async () => {
  const program = 'const { sh, lines } = require("./dist/base"); lines(sh`read -r name`, sh`rm $name`).text';
  for (const _ of [1, 2]) expect((await checked(program)).objections).toMatch(/^SC2086: .*\n {2}rm \$name$/);
});

test("the timers' scripts pass, which only long scenarios run", async () => {
  const own = { name: "cp1", address: "192.0.2.11" };
  const copyTo = { address: "192.0.2.20", port: 22, folder: "/srv/backups" };
  const settings = {
    ...{ cluster: "edge", identity: "sha256:00", controlPlanes: [own], etcdPrefix: "/registry", fixed: {} },
    backups: { schedule: "daily", keep: 2, recipients: ["age1example"], maxAgeHours: 49, copyTo },
    ...{ renewWithinDays: 37, defragment: "weekly" },
  };
  const program = `require("./dist/kubeadm/timers/install").renderTimers(...${JSON.stringify([own, settings])});
require("./dist/kubeadm/timers/receiver").RECEIVE.text`;
  const { scripts, objections } = await checked(program);
  expect(objections).toBe("");
  expect(scripts).toBeGreaterThanOrEqual(4);
});
