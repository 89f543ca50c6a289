import { isTree, isUnknown, oneLine, type Secrets } from "../base";
import { difference } from "../files/diff";
import { HIDDEN, withoutLogins, withoutSecrets } from "../files/redact";
import { MASKED, NOT_KNOWN, type SpecChange } from "../review/changes";
import { formatPath, type Path } from "../spec/problems";
import { type Difference, differencesBetween } from "./diff";

// The rows of a summary for one key of the spec. They end up in pull requests, so what may be a secret is masked.

export type Row = Omit<SpecChange, "hosts">;

const MOST_ITEMS = 20;
const ACTIONS = { add: "add", delete: "remove", update: "change" } as const;

const isScalars = (list: unknown[]): boolean => list.every((each) => typeof each !== "object");

/** A table that comes or goes is told key by key, so that each key decides whether its value is shown. */
function leavesOf(before: unknown, after: unknown, path: Path = []): Difference[] {
  return differencesBetween(before, after, isScalars, path).flatMap((each) => {
    const value = each.before ?? each.after;
    const empty = isTree(value) ? {} : Array.isArray(value) && !isScalars(value) ? [] : undefined;
    const isWhole = each.change === "update" || !empty || Object.keys(value as object).length === 0;
    return isWhole ? each : leavesOf(each.before ?? empty, each.after ?? empty, each.path);
  });
}

/** What stands in for a value that must not be shown, or cannot be. */
function maskOf(key: string, value: unknown, secrets: Secrets): string | undefined {
  if (isUnknown(value)) return `(${NOT_KNOWN})`;
  const text = typeof value === "string" ? value : (JSON.stringify(value) ?? "");
  if (text.startsWith(MASKED) || text.startsWith("-----BEGIN")) return "(not shown)";
  return secrets.within(value).length > 0 || difference(key, text, text).wanted === HIDDEN ? HIDDEN : undefined;
}

function show(key: string, value: unknown, secrets: Secrets): string {
  const text = typeof value === "string" ? value.trimEnd() || '""' : JSON.stringify(value);
  return maskOf(key, value, secrets) ?? oneLine(withoutSecrets(secrets.redact(text)));
}

/** The items of a list, or the lines of a text. */
function itemsOf(value: unknown): unknown[] | undefined {
  if (typeof value === "string") return value.split("\n").filter((line) => line.trim() !== "");
  return value === undefined ? [] : Array.isArray(value) && isScalars(value) ? value : undefined;
}

function itemRows(key: string, before: unknown[], after: unknown[], secrets: Secrets): Row[] {
  const rows = (action: Row["action"], some: unknown[], others: Set<unknown>): Row[] => {
    const items = some.filter((each) => !others.has(each));
    const more = items.length > MOST_ITEMS ? [`and ${items.length - MOST_ITEMS} more`] : [];
    const texts = [...items.slice(0, MOST_ITEMS).map((each) => show(key, each, secrets)), ...more];
    return texts.map((text) => ({ action, key, [action === "add" ? "to" : "from"]: text }));
  };
  const [old, wanted] = [new Set(before), new Set(after)];
  const staying = (all: unknown[]): string => JSON.stringify(all.filter((each) => old.has(each) && wanted.has(each)));
  const moved: Row[] = staying(before) === staying(after) ? [] : [{ action: "change", key: `the order in ${key}` }];
  return [...rows("remove", before, wanted), ...rows("add", after, old), ...moved];
}

function rowsOf(key: string, { before, after, change }: Difference, secrets: Secrets): Row[] {
  // Only who may read it has changed.
  if (typeof before === "string" && (MASKED + before === after || before === MASKED + after)) return [];
  const row = { action: ACTIONS[change], key };
  const [old, wanted] = [before, after].map((each) => (maskOf(key, each, secrets) ? undefined : itemsOf(each)));
  if (old && wanted && ([before, after].some(Array.isArray) || Math.max(old.length, wanted.length) > 1)) {
    const rows = itemRows(key, old, wanted, secrets);
    if (rows.length > 0) return rows;
  }
  if (change !== "update") return [{ ...row, [change === "add" ? "to" : "from"]: show(key, after ?? before, secrets) }];
  const [from, to] = [before, after].map((each) => show(key, each, secrets));
  return [from === to ? row : { ...row, from, to }];
}

export function settingRows(key: string, before: unknown, after: unknown, secrets: Secrets): Row[] {
  return leavesOf(before, after).flatMap((each) => {
    const place = formatPath(["", ...each.path]).replace(/^\[""\]/, () => key);
    return rowsOf(withoutLogins(secrets.redact(place)), each, secrets);
  });
}

/** For things that have a name and a digest. The digest would tell a person nothing. */
export function contentRows(word: string, before: unknown, after: unknown, secrets: Secrets): Row[] {
  return differencesBetween(before, after).map(({ path: [name], change }) =>
    name === undefined
      ? { action: "change", key: `${word} (${NOT_KNOWN})` }
      : { action: ACTIONS[change], key: secrets.redact(`${word} ${name}`) },
  );
}
