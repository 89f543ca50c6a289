import { hasUnknown, isTree } from "../../base";
import type { Path, Problem } from "../problems";

/** A rule across fields. It is skipped while one of them is unknown, or is already reported as wrong. */
export function rule(path: Path, needs: unknown, broken: () => string | false | undefined): Problem[] {
  const message = !hasUnknown(needs) && broken();
  return message ? [{ path, message }] : [];
}

/** Every key and list item of a tree, with its path. */
export function keysIn(value: unknown, path: Path): [Path, string, unknown][] {
  if (!Array.isArray(value) && !isTree(value)) return [];
  return Object.entries(value).flatMap(([key, inner]): [Path, string, unknown][] => {
    const place = [...path, Array.isArray(value) ? Number(key) : key];
    return [[place, key, inner], ...keysIn(inner, place)];
  });
}
