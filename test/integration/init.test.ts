import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run } from "../lab/command";
import { pulumiFolder } from "../lab/operator/pulumi";
import { createWorkspace, operatorEnvironment } from "../lab/operator/workspace";
import { chooseSource } from "../lab/sources/source";
import { airlock, scratchFolder } from "../support/cluster-file";

/** An operator who has Pulumi, and none of its settings. */
async function newUser() {
  const home = scratchFolder();
  await createWorkspace(home, { pulumi: await pulumiFolder(chooseSource()), kubectl: "unused" });
  const { PATH, HOME } = operatorEnvironment(home);
  const folder = join(home, "My Site");
  mkdirSync(folder);
  const shell = async (script: string) => {
    const { code, stdout, stderr } = await run(["env", "-i", `PATH=${PATH}`, `HOME=${HOME}`, "sh", "-ec", script], {
      cwd: folder,
    });
    return { code, output: stdout + stderr };
  };
  return { shell, at: (name: string) => join(folder, name) };
}

test("a new project previews at once, refuses up as a draft, and says how to mend a lost plugin entry", async () => {
  const { shell, at } = await newUser();
  const pulumi = (words: string) => shell(`. ./offline.sh; pulumi ${words} --non-interactive`);
  expect(await shell("airlock init")).toMatchObject({
    code: 0,
    output: expect.stringMatching(/^Made the project my-site/),
  });
  expect(statSync(at(".passphrase")).mode & 0o777).toBe(0o600);
  const [, schema] = /\$schema=(\S+)/.exec(readFileSync(at("cluster.yaml"), "utf8"));
  expect(JSON.parse(readFileSync(at(schema), "utf8")).properties.images.properties.pullPolicy.enum).toContain("Never");

  await pulumi("config set --secret sudo hunter2hunter2");
  writeFileSync(
    at("cluster.yaml"),
    readFileSync(at("cluster.yaml"), "utf8").replace("user: ops", "sudoPassword: !config sudo"),
  );
  const { code, output } = await pulumi("preview --diff");
  expect(code, output).toBe(0);
  expect(output).toMatch(/airlock:index:WorkerNode: \(create\)/);
  expect(output).toMatch(/To be built:\s+cluster +my-site/);
  const { output: inputs } = await pulumi("preview --json");
  expect(inputs).toMatch(/sudoPassword.*\s+"secrets": \[\s+"\[secret\]"/);
  expect(output + inputs).not.toContain("hunter2hunter2");
  expect((await pulumi("up --yes --skip-preview")).output).toContain("my-site is a draft");

  writeFileSync(at("Pulumi.yaml"), readFileSync(at("Pulumi.yaml"), "utf8").replace(/plugins:.*/s, ""));
  expect((await pulumi("preview")).output).toMatch(/cannot find Airlock's plugin[\s\S]*airlock init/);
  await shell("airlock init");
  expect((await pulumi("preview")).code).toBe(0);

  writeFileSync(at("cluster.yaml"), "addons: [{ name: a, manifest: a.yaml }]\n", { flag: "a" });
  expect((await pulumi("preview")).output).toMatch(/needs Pulumi's plugin kubernetes 4[\s\S]*pulumi plugin install/);
});

test.each([
  ["# Ours\r\nname: p\r\nruntime: go\r\n", /^# Ours\r\nname: p\r\n[\s\S]* {4}- name: airlock\r\n/],
  ["\uFEFFname: p\nplugins:\n", /plugins:\n {2}providers:\n {4}- name: airlock/],
  ["name: p\nplugins:\n  providers:\n    - name: other # stays\n", /other # stays\n {4}- name: airlock/],
])("an existing project gets the entry once, and keeps the rest: %j", async (text, wanted) => {
  const file = join(scratchFolder(), "Pulumi.yaml");
  writeFileSync(file, text);
  for (const said of ["Added the plugin", "names the plugin already"])
    expect((await airlock("init", join(file, ".."))).stdout).toContain(said);
  expect(readFileSync(file, "utf8")).toMatch(wanted);
});
