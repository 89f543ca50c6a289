import { isTree, isUnknown, valueAt } from "../base";
import { formatPath, type Path } from "../spec/problems";

export type Change = "add" | "delete" | "update";

/** The property paths at which two plain values differ. An unknown value differs from everything. */
export function changesBetween(before: unknown, after: unknown, path: Path = []): [string, Change][] {
  if (isTree(before) && isTree(after)) {
    const keys = new Set([...Object.keys(before), ...Object.keys(after)]);

    return [...keys].flatMap((key) => changesBetween(valueAt(before, [key]), valueAt(after, [key]), [...path, key]));
  }
  if (Array.isArray(before) && Array.isArray(after)) {
    const indexes = Array.from({ length: Math.max(before.length, after.length) }, (_, index) => index);
    return indexes.flatMap((index) => changesBetween(before[index], after[index], [...path, index]));
  }
  if (before === after && !isUnknown(after)) return [];
  if (before === undefined) return [[formatPath(path), "add"]];
  return [[formatPath(path), after === undefined ? "delete" : "update"]];
}
