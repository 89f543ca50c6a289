import { createHash } from "node:crypto";

export type Tree = Record<string, unknown>;

export const MAX_DEPTH = 64;

export function isTree(value: unknown): value is Tree {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

export function isTooDeep(value: unknown, depth: number = 0): boolean {
  if (!Array.isArray(value) && !isTree(value)) return false;
  return depth >= MAX_DEPTH || Object.values(value).some((inner) => isTooDeep(inner, depth + 1));
}

export function mapValues<T, U>(tree: Record<string, T>, change: (value: T, key: string) => U): Record<string, U> {
  return Object.fromEntries(Object.entries(tree).map(([key, value]) => [key, change(value, key)]));
}

/** Maps merge key by key. Any other value, a list too, replaces the one in `base`. */
export function merge(base: Tree, over: Tree): Tree {
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(over)) {
    const existing = merged.get(key);
    merged.set(key, isTree(existing) && isTree(value) ? merge(existing, value) : value);
  }
  return Object.fromEntries(merged);
}

export function valueAt(value: unknown, path: readonly string[]): unknown {
  return path.reduce((inner, key) => (isTree(inner) && Object.hasOwn(inner, key) ? inner[key] : undefined), value);
}

export function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return Array.isArray(value) || isTree(value) ? Object.values(value).flatMap(stringsIn) : [];
}

export function sha256(bytes: string | Uint8Array): string {
  return `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
}

/** A digest without its `sha256:`. */
export const hexOf = (digest: string): string => digest.replace("sha256:", "");

/** Orders by code unit, so that the result is the same under every locale. */
export function sortedBy<T>(items: Iterable<T>, key: (item: T) => string): T[] {
  return [...items].sort((a, b) => (key(a) < key(b) ? -1 : Number(key(a) > key(b))));
}

/** A short name for some data. The order of keys does not affect it. */
export function fingerprint(value: unknown): string {
  const ordered = (_key: string, inner: unknown): unknown =>
    isTree(inner) ? Object.fromEntries(sortedBy(Object.entries(inner), ([key]) => key)) : inner;
  return sha256(JSON.stringify(value, ordered)).slice(7, 23);
}

export function memo<K, T>(cache: Map<K, T>, key: K, make: () => T): T {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key) as T;
}

export function pick<T extends object, K extends keyof T>(from: T, ...keys: K[]): Pick<T, K> {
  return Object.fromEntries(keys.map((key) => [key, from[key]])) as Pick<T, K>;
}

export function omit<T extends object, K extends keyof T>(from: T, ...keys: K[]): Omit<T, K> {
  return Object.fromEntries(Object.entries(from).filter(([key]) => !keys.includes(key as K))) as Omit<T, K>;
}

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) memo(groups, keyOf(item), () => []).push(item);
  return groups;
}

/** A copy of plain data, with `change` applied to each value that is neither a map nor a list. */
export function mapLeaves(value: unknown, change: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, change));
  return isTree(value) ? mapValues(value, (inner) => mapLeaves(inner, change)) : change(value);
}
