import { readFileSync, statSync } from "node:fs";
import { expandPath, orUndefined } from "../../base";
import { otherHomeOfSsh } from "./account";
import type { Answer } from "./ask";

// `ssh -G` prints some paths with `~` expanded, and lists of them with no quotes.

const BEFORE_FULL_PATH = / (?=[/~]|[a-z]:[/\\]|\\\\|__PROGRAMDATA__)/i;

const isFile = (path: string): boolean => orUndefined(() => statSync(expandPath(path)).isFile()) ?? false;

/** Windows' `ssh` has a name of its own for the folder of its system files. */
export const onThisSystem = (path: string): string =>
  path.replace(/^__PROGRAMDATA__/i, () => process.env.ProgramData ?? "C:\\ProgramData");

/** Puts the `~` back, so that it means `HOME` as in all of Airlock's paths. A path that the config spells out stays. */
function withTilde(text: string, keyword: string, { files }: Answer): string {
  const home = otherHomeOfSsh()?.replace(/[/\\]$/, "");
  if (!home || !text.includes(home)) return text;
  const isSpelledOut = files
    .flatMap((file) => orUndefined(() => readFileSync(file, "utf8").split("\n")) ?? [])
    .some((line) => line.trimStart().toLowerCase().startsWith(keyword) && line.includes(`${home}/`));
  return isSpelledOut ? text : ` ${text}`.replaceAll(` ${home}/`, " ~/").slice(1);
}

export function pathIn(answer: Answer, keyword: string): string | undefined {
  const text = answer.values.get(keyword)?.[0];
  return text && withTilde(text, keyword, answer);
}

/** A space belongs to a name, unless a full path follows it or the words are files themselves. */
export function pathsIn(answer: Answer, keyword: string): string[] | undefined {
  return pathIn(answer, keyword)
    ?.split(BEFORE_FULL_PATH)
    .map(onThisSystem)
    .flatMap((path) => (!isFile(path) && path.split(" ").some(isFile) ? path.split(" ") : path));
}
