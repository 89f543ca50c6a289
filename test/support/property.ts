import fc from "fast-check";

// Seeded, so that a run fails only for a change in the code. Set AIRLOCK_TEST_SEED to explore.
fc.configureGlobal({ seed: Number(process.env.AIRLOCK_TEST_SEED ?? 1), numRuns: 200 });

export { fc };

/** Pieces that mean something to a shell, to YAML or to TOML. */
const SYNTAX = [
  ..."'\"\\`$#:;&|*?!~%@<>=-,.{}[]() \t\r\n",
  "${x}",
  "$(echo x)",
  "---",
  '"""',
  ": ",
  "\u0085",
  "\u2028",
];
const WORDS = ["no", "on", "y", "null", "true", "1.10", "0755", "1e3", "1:30", "2024-01-02", "a", "é", "😀"];

export const awkwardText = fc.oneof(
  fc.string({ unit: fc.constantFrom(...SYNTAX, ...WORDS), maxLength: 6 }),
  fc.string({ unit: "binary" }),
);

export const key = fc.constantFrom("a", "b", "c", "a.b", "name", "constructor", "toString");

/** Tables with so few keys that two of them often share some. TOML can hold every one. */
export const { table } = fc.letrec<{ table: Record<string, unknown>; value: unknown }>((tie) => ({
  table: fc.dictionary(key, tie("value"), { maxKeys: 4, noNullPrototype: true }),
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(fc.integer({ min: 0, max: 3 }), fc.boolean(), fc.constantFrom("", "x", "1", "true")),
    tie("table"),
    fc.array(tie("value"), { maxLength: 3 }),
  ),
}));

/** The same data with the keys of every table in reverse order. */
export function reordered<T>(value: T): T {
  if (Array.isArray(value)) return value.map(reordered) as T;
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).map(([name, inner]) => [name, reordered(inner)]);
  return Object.fromEntries(entries.reverse());
}

export type Place = (string | number)[];

/** The path to every part of some data, the whole included. */
export function placesIn(value: unknown): Place[] {
  if (typeof value !== "object" || value === null) return [[]];
  const inner = Object.entries(value).flatMap(([name, part]) =>
    placesIn(part).map((rest) => [Array.isArray(value) ? Number(name) : name, ...rest]),
  );
  return [[], ...inner];
}

export function replaced(value: unknown, [first, ...rest]: Place, by: unknown): unknown {
  if (first === undefined) return by;
  const parts = value as Record<string | number, unknown>;
  return Object.assign(Array.isArray(value) ? [...value] : { ...parts }, { [first]: replaced(parts[first], rest, by) });
}

/** A table, and the path to one part of it. */
export const tableAndPlace = table
  .filter((data) => Object.keys(data).length > 0)
  .chain((data) => fc.tuple(fc.constant(data), fc.constantFrom(...placesIn(data).slice(1))));
