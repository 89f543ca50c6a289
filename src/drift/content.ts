import { isUtf8 } from "node:buffer";
import { mapValues, sha256, type Tree, valueAt } from "../base";
import { blend } from "../files/blend";
import { type Difference, diffText, firstDifferentLine } from "../files/diff";
import { CODECS } from "../files/formats";
import { type FoundFile, parsed } from "../files/found";
import { type BinaryFile, isText, jsonFile, type ManagedFile, type TextFile } from "../files/managed";
import { HIDDEN } from "../files/redact";
import { MISSING, settingsOf } from "../files/settings";
import type { Repair } from "./finding";

const MAX_PER_FILE = 20;

/** A difference in one file, with what to write there. */
export interface FileDifference extends Difference {
  path: string;
  repair: Pick<Repair, "write" | "setting" | "mended">;
}

export function wholeFile(path: string, found: string, wanted: string, repair: Repair): FileDifference[] {
  return [{ path, setting: "content", found, wanted, repair }];
}

export function isForbidden({ forbids = [] }: TextFile, setting: string, value: string | undefined): boolean {
  return forbids.some((pattern) => new RegExp(pattern).test(`${setting}=${value}`));
}

/** Forbids the settings that Airlock wrote to this file earlier and has since dropped, so that they are removed. */
export function succeeding(file: ManagedFile, earlier: ManagedFile[]): ManagedFile {
  const before = earlier.find(({ path }) => path === file.path);
  if (!isText(file) || !file.shared || !before || !isText(before) || before.text === file.text) return file;
  const now = parsed(file, file.text);
  const dropped = [...(parsed(before, before.text)?.keys() ?? [])].filter((setting) => !now?.has(setting));
  const exactly = (setting: string): string => `^${setting.replace(/[^\w\s]/g, "\\$&")}=`;
  return { ...file, forbids: [...(file.forbids ?? []), ...dropped.map(exactly)] };
}

/** Keeps the host's values under the keys in `defers`. In a list, our `name=value` replaces the host's of that name. */
function withHostValues(file: TextFile, text: string): TextFile {
  if (!file.defers || !parsed(file, text)) return file;
  const [found, wanted] = [text, file.text].map(CODECS.json.read) as [Tree, Tree];
  const nameOf = (item: unknown): string => String(item).split("=")[0] ?? "";
  const values = mapValues(wanted, (ours, key) => {
    const theirs = file.defers?.includes(key) ? valueAt(found, [key]) : undefined;
    if (!Array.isArray(ours)) return typeof theirs === typeof ours ? theirs : ours;
    if (!Array.isArray(theirs)) return ours;
    const kept = theirs.filter((item) => ours.includes(item) || !ours.map(nameOf).includes(nameOf(item)));
    return [...kept, ...ours.filter((item) => !kept.includes(item))];
  });
  return { ...file, text: jsonFile(file.path, values).text };
}

function diffSettingsOf(file: TextFile, text: string): FileDifference[] {
  const { path, format } = file;
  const all = diffText(format, text, file.text);
  const found = all.length > 0 ? parsed(file, text) : undefined;
  if (!found || format === "text") return all.map((each) => ({ ...each, path, repair: { write: file } }));
  const wanted = settingsOf(format, file.text);
  const isTheirs = (setting: string): boolean =>
    file.shared === true && !wanted.has(setting) && !isForbidden(file, setting, found.get(setting));
  const mended = (held: string[]): string => {
    const keeps = (setting: string): boolean => held.includes(setting) || isTheirs(setting);
    return all.some(({ setting }) => keeps(setting)) ? blend(format, text, file.text, keeps) : file.text;
  };
  return all
    .filter(({ setting }) => !isTheirs(setting))
    .map((each) => ({ ...each, path, repair: { write: file, setting: each.setting, mended } }));
}

/** It is told by the first line that differs, where both are text. */
function diffBytes(file: TextFile, found: FoundFile): FileDifference[] {
  const { digest, mode, text, bytes = text === undefined ? undefined : Buffer.from(text) } = found;
  const wanted = Buffer.from(file.text, file.encoding);
  const whole = (is: string, should: string): FileDifference[] => wholeFile(file.path, is, should, { write: file });
  if (digest === sha256(wanted)) return [];
  if (file.secret) return whole("(another secret)", HIDDEN);
  if (!bytes || ![bytes, wanted].every((each) => isUtf8(each) && !each.includes(0)))
    return whole(digest ?? MISSING, sha256(wanted));
  const line = firstDifferentLine(bytes.toString(), wanted.toString());
  // What only some may read on the machine does not belong in a report.
  const shown = Number.parseInt(mode, 8) & 0o004 ? line.found : "(other text)";
  return whole(`${line.setting}: ${shown}`, `${line.setting}: ${line.wanted}`);
}

function diffBinary(file: BinaryFile, { digest, changedOn }: FoundFile): FileDifference[] {
  if (digest === file.digest) return [];
  const found = digest ? `a different binary${changedOn ? `, last changed on ${changedOn}` : ""} (${digest})` : MISSING;
  return wholeFile(file.path, found, `the binary from the bundle (${file.digest})`, { write: file });
}

/** How the content of a file that exists differs from what is wanted. */
export function diffContent(file: ManagedFile, found: FoundFile): FileDifference[] {
  const whole = (is: string, wanted: string): FileDifference[] => wholeFile(file.path, is, wanted, { write: file });
  if (!isText(file)) return diffBinary(file, found);
  if (file.exact) return diffBytes(file, found);
  if (found.text === undefined) return whole("larger than 1 MiB", "as Airlock writes it");
  if (file.secret) return diffText("text", found.text, file.text).length > 0 ? whole("(another secret)", HIDDEN) : [];
  return diffSettingsOf(withHostValues(file, found.text), found.text);
}

/** Keeps a report of one file short. All of its findings are still repaired. */
export function abridged<T extends { node: string; subject: string; repair?: Repair }>(findings: T[]): T[] {
  const counts = new Map<string, number>();
  return findings.filter(({ node, repair }) => {
    const key = `${node} ${repair?.write?.path}`;
    counts.set(key, (counts.get(key) ?? 0) + 1);
    return !repair?.write || (counts.get(key) ?? 0) <= MAX_PER_FILE;
  });
}
