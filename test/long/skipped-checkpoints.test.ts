import { afterAll, beforeAll, expect, test } from "vitest";
import { interrupt } from "../full/interrupt";
import { Lab } from "../lab/lab";
import { eventually } from "../lab/wait";
import { HOSTS, NODES } from "../support/main-job";
import { editSpec, expectReady, on, preview, readNote, succeeds, up, writeNote } from "../support/stack";

// The manual advises PULUMI_SKIP_CHECKPOINTS for a change of settings in a large stack. A killed run then saves nothing.

const env = { PULUMI_SKIP_CHECKPOINTS: "true" };
let lab: Lab;

const setLevel = (level: string) =>
  editSpec(lab, ({ runtime }) => Object.assign(runtime.settings, { debug: { level } }));
const levelOn = (node: string) => on(lab, node, "sed -n 's/^level = //p' /etc/containerd/config.toml");

async function killedChange(level: string) {
  const before = await succeeds(lab, ["stack", "export"]);
  setLevel(level);
  await interrupt(lab, { fault: "SIGKILL", cue: "switching to the staged runtime", node: "w1", delay: 0 }, "", env);
  expect(await succeeds(lab, ["stack", "export"])).toBe(before);
  expect(await levelOn("cp1")).toBe(`"${level}"`);
}

async function expectEverywhere(level: string) {
  expect(await Promise.all(NODES.map(levelOn))).toEqual(NODES.map(() => `"${level}"`));
  await expectReady(lab, NODES);
  expect(await readNote(lab)).toBe("earlier");
  await eventually("a preview with no step", 30, async () => expect((await preview(lab)).steps).toEqual([]));
}

beforeAll(async () => {
  lab = await Lab.start({ name: "skipping", hosts: HOSTS });
  await lab.bundle();
  await up(lab);
  await writeNote(lab, "earlier");
});
afterAll(() => lab?.down());

test("the next up finishes a change whose run was killed with no checkpoint", async () => {
  await killedChange("warn");
  await up(lab, env);
  await expectEverywhere("warn");
});

test("such a change can also be taken back, although the state knows nothing of it", async () => {
  await killedChange("error");
  setLevel("warn");
  await up(lab, env);
  await expectEverywhere("warn");
});
