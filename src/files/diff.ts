import { orUndefined, sha256 } from "../base";
import type { Format } from "./managed";
import { HIDDEN, PEM, SECRET_SETTING, SECRET_VALUE } from "./redact";
import { EMPTY_TABLE, MISSING, type Settings, settingsOf, show } from "./settings";

export interface Difference {
  setting: string;
  found: string;
  wanted: string;
}

/** Hides both values if either may be a secret. */
export function difference(setting: string, found: string | undefined, wanted: string | undefined): Difference {
  const secret = SECRET_SETTING.test(setting) || [found, wanted].some((value) => value && SECRET_VALUE.test(value));
  return {
    setting,
    found: found === undefined ? MISSING : secret ? "(another secret)" : found,
    wanted: wanted === undefined ? "(not set)" : secret ? HIDDEN : wanted,
  };
}

/** The seconds in a duration as Go writes it, in quotes. */
function secondsIn(value: string | undefined): number {
  const match = /^"(?=\d)(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?"$/.exec(value ?? "");
  if (!match) return Number.NaN;
  const [, hours = 0, minutes = 0, seconds = 0] = match;
  return Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds);
}

/** With `onlyWanted`, settings that `wanted` does not mention are no difference. */
export function diffSettings(found: Settings, wanted: Settings, onlyWanted: boolean = false): Difference[] {
  const keys = onlyWanted
    ? [...wanted.keys()].filter((key) => wanted.get(key) !== EMPTY_TABLE)
    : [...new Set([...wanted.keys(), ...found.keys()])];
  // An empty table can be a setting by itself. Where the other side has filled it, its content tells the difference.
  const filled = (key: string): boolean =>
    (found.get(key) ?? wanted.get(key)) === EMPTY_TABLE && keys.some((other) => other.startsWith(`${key}.`));
  return keys
    .filter(
      (key) =>
        found.get(key) !== wanted.get(key) && secondsIn(found.get(key)) !== secondsIn(wanted.get(key)) && !filled(key),
    )
    .map((key) => difference(key, show(found.get(key)), show(wanted.get(key))));
}

function diffLines(found: string, wanted: string): Difference[] {
  if (found === wanted) return [];
  if (wanted.startsWith("-----BEGIN")) {
    const blocks = (text: string): string => sha256((text.match(PEM) ?? []).join("").replace(/\s/g, ""));
    return blocks(found) === blocks(wanted)
      ? []
      : [{ setting: "content", found: blocks(found), wanted: blocks(wanted) }];
  }
  const commands = (text: string): string => text.replace(/^[ \t]*(#.*)?\n/gm, "");
  return commands(found) === commands(wanted) ? [] : [firstDifferentLine(found, wanted)];
}

export function firstDifferentLine(found: string, wanted: string): Difference {
  const [foundLines, wantedLines] = [found.split("\n"), wanted.split("\n")];
  const first = wantedLines.findIndex((line, index) => line !== foundLines[index]);
  const at = first < 0 ? wantedLines.length : first;
  const line = (all: string[]): string => {
    if (at >= all.length) return "(no line break before the end of file)";
    return all[at] || (at === all.length - 1 ? "(end of file)" : "(empty line)");
  };
  return difference(`line ${at + 1}`, line(foundLines), line(wantedLines));
}

export function diffText(format: Format, found: string, wanted: string): Difference[] {
  if (found === wanted) return [];
  if (format === "text") return diffLines(found, wanted);
  const settings = orUndefined(() => settingsOf(format, found));
  if (settings) return diffSettings(settings, settingsOf(format, wanted));
  return [{ setting: "content", found: `not valid ${format.toUpperCase()}`, wanted: "as Airlock writes it" }];
}
