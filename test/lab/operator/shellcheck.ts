import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cachePath } from "../cache";
import { must, run } from "../command";

/** Rules that do not fit scripts that are put together from templates and values. */
const EXCLUDED = {
  SC1003: "a script that is written to a file is quoted twice",
  SC1091: "a sourced file is on the host, and not here",
  SC2015: "`A && B || C` is used to run C if either of the two fails",
  SC2016: "a `$` in single quotes is meant: values are quoted so",
  SC2043: "a loop runs once if the list that is filled in has one value",
  SC2194: "the word after `case` is constant once its value is filled in",
  SC2317: "a script need not call every function of a shared prelude",
  SC3013: "`-ef` is in POSIX since 2024, and in every shell of the supported systems",
};

/** Single lines that are meant as they are. */
const ALLOWED: [code: number, line: RegExp][] = [
  // Split into words on purpose.
  [2046, /!= lost\+found \] \|\| echo '--ignore-preflight-errors/],
  [2086, /kill -s "\$signal" \$pids /],
  [2086, /echo \d+ \$\? \$said \./],
  // The kubelet and Airlock have named these files.
  [2012, /ls -t \/var\/log\/pods\//],
  [2035, /find \* -type f -exec sha256sum/],
  // In files that a release has put on hosts, where any change would restart a service.
  [2086, /^set -f -- \$found$/],
  [2034, /^device=\$2$/],
  [2020, /imports.*\| tr /],
];

const FLAGS = ["--norc", "--shell=sh", "--format=json1", `--exclude=${Object.keys(EXCLUDED)}`];

export const scriptsFolder = (lab: string) => join(lab, "scripts");

/** Makes Airlock's processes save the scripts that they render. */
export const recordingScripts = (lab: string): NodeJS.ProcessEnv => ({
  NODE_OPTIONS: `--require ${JSON.stringify(join(__dirname, "record-scripts.js"))}`,
  AIRLOCK_LAB_SCRIPTS: scriptsFolder(lab),
});

/** What ShellCheck says of the scripts that a lab has recorded. One that has passed before is not checked again. */
export async function shellCheck(lab: string): Promise<string> {
  const cwd = scriptsFolder(lab);
  const passed = cachePath("shellcheck", [FLAGS, `${ALLOWED}`, await must(["shellcheck", "--version"])]);
  mkdirSync(passed, { recursive: true });
  const fresh = (existsSync(cwd) ? readdirSync(cwd) : []).filter((name) => !existsSync(join(passed, name)));
  if (fresh.length === 0) return "";
  const { code, stdout, stderr } = await run(["shellcheck", ...FLAGS, ...fresh], { cwd });
  if (code !== 0 && code !== 1) return `ShellCheck ended with ${code}: ${stderr}`;
  const objections = JSON.parse(stdout).comments.flatMap(({ file, line, code, message }) => {
    const text = readFileSync(join(cwd, file), "utf8").split("\n")[line - 1];
    return ALLOWED.some(([known, pattern]) => known === code && pattern.test(text))
      ? []
      : `SC${code}: ${message}\n  ${text}`;
  });
  if (objections.length === 0) for (const name of fresh) writeFileSync(join(passed, name), "");
  return [...new Set(objections)].join("\n");
}
