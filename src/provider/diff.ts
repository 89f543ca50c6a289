import { isTree, isUnknown, valueAt } from "../base";
import { formatPath, type Path } from "../spec/problems";

export type Change = "add" | "delete" | "update";

export interface Difference {
  path: Path;
  change: Change;
  before: unknown;
  after: unknown;
}

/** Where two plain values differ. An unknown value differs from everything. A list that `isWhole` is compared as one value. */
export function differencesBetween(
  before: unknown,
  after: unknown,
  isWhole: (list: unknown[]) => boolean = () => false,
  path: Path = [],
): Difference[] {
  if (isTree(before) && isTree(after)) {
    const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
    return [...keys].flatMap((key) =>
      differencesBetween(valueAt(before, [key]), valueAt(after, [key]), isWhole, [...path, key]),
    );
  }
  if (Array.isArray(before) && Array.isArray(after)) {
    const indexes = Array.from({ length: Math.max(before.length, after.length) }, (_, index) => index);
    const inner = indexes.flatMap((index) =>
      differencesBetween(before[index], after[index], isWhole, [...path, index]),
    );
    if (inner.length === 0 || !isWhole(before) || !isWhole(after)) return inner;
  }
  if (before === after && !isUnknown(after)) return [];
  return [{ path, before, after, change: before === undefined ? "add" : after === undefined ? "delete" : "update" }];
}

/** As Pulumi's property paths. */
export const changesBetween = (before: unknown, after: unknown): [string, Change][] =>
  differencesBetween(before, after).map(({ path, change }) => [formatPath(path), change]);

/** The top-level inputs that some property paths lie in. */
export const inputKeysOf = (paths: string[]): string[] => [
  ...new Set(paths.map((path) => path.split(/[.[]/)[0] ?? "")),
];
