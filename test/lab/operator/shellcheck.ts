import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cachePath } from "../cache";
import { must, run } from "../command";

const FLAGS = [
  "--norc",
  "--shell=sh",
  // A `$` in single quotes is meant: values are quoted so, and so are the programs of awk and sed.
  "--exclude=SC2016",
];

export const scriptsFolder = (lab: string) => join(lab, "scripts");

/** Makes Airlock's processes save the scripts that they render. */
export const recordingScripts = (lab: string): NodeJS.ProcessEnv => ({
  NODE_OPTIONS: `--require ${JSON.stringify(join(__dirname, "record-scripts.js"))}`,
  AIRLOCK_LAB_SCRIPTS: scriptsFolder(lab),
});

/** What ShellCheck says of the scripts that a lab has recorded. One that has passed before is not checked again. */
export async function shellCheck(lab: string): Promise<string> {
  const cwd = scriptsFolder(lab);
  const passed = cachePath("shellcheck", [FLAGS, await must(["shellcheck", "--version"])]);
  mkdirSync(passed, { recursive: true });
  const fresh = (existsSync(cwd) ? readdirSync(cwd) : []).filter((name) => !existsSync(join(passed, name)));
  if (fresh.length === 0) return "";
  const { code, stdout, stderr } = await run(["shellcheck", ...FLAGS, ...fresh], { cwd });
  if (code !== 0) return `${stdout}${stderr}` || `ShellCheck ended with ${code}`;
  for (const name of fresh) writeFileSync(join(passed, name), "");
  return "";
}
