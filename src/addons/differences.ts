import { isTree, type Tree, valueAt } from "../base";
import type { Path } from "../spec/problems";

export interface Difference {
  path: Path;
  found: unknown;
  wanted: unknown;
}

/** An object without the fields that the API server maintains. */
function comparable({ status: _status, metadata, ...rest }: Tree): Tree {
  const { labels, annotations } = isTree(metadata) ? metadata : ({} as Tree);
  return {
    ...rest,
    ...(rest.aggregationRule !== undefined && { rules: undefined }),
    metadata: { labels, annotations },
  };
}

function between(found: unknown, wanted: unknown, path: Path): Difference[] {
  const alike = Array.isArray(found) && Array.isArray(wanted) && found.length === wanted.length;
  if (alike) return wanted.flatMap((item, index) => between(found[index], item, [...path, index]));
  if (!isTree(found) || !isTree(wanted))
    return JSON.stringify(found) === JSON.stringify(wanted) ? [] : [{ path, found, wanted }];

  return [...new Set([...Object.keys(found), ...Object.keys(wanted)])]
    .sort()
    .flatMap((key) => between(valueAt(found, [key]), valueAt(wanted, [key]), [...path, key]));
}

/** Between an object in the cluster, and what applying its source would make of it. */
export function differencesOf(live: Tree, applied: Tree): Difference[] {
  return between(comparable(live), comparable(applied), []);
}
