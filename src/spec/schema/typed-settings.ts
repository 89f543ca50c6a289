import { z } from "zod";
import type { Tree } from "../../base";

// Settings that are handed to a Kubernetes component, whose fields we know. They serve the editor and the warnings.
// Nothing is refused for them, since a later Kubernetes has more.

export interface Scalars {
  string: string;
  integer: number;
  number: number;
  boolean: boolean;
  /** Such as `1m30s`. */
  duration: string;
  any: unknown;
}

/** A list is written as `[item]`, and a map with keys of the user's choice as `{ "*": value }`. */
export type FieldType = keyof Scalars | readonly [FieldType] | Fields;
export interface Fields {
  readonly [name: string]: FieldType;
}

export const ANY_KEY = "*";

export const isList = (type: FieldType): type is readonly [FieldType] => Array.isArray(type);

/** `null` takes a setting away. */
export type Typed<T> = T extends keyof Scalars
  ? Scalars[T]
  : T extends readonly [infer Item]
    ? Typed<Item>[]
    : T extends { "*": infer Value }
      ? Record<string, Typed<Value> | null>
      : { -readonly [K in keyof T]?: Typed<T[K]> | null };

/** The fields of each schema that `typedSettings` has made. */
export const FIELDS_OF = new Map<unknown, Fields>();

/** Any map compiles and parses. An editor completes the fields of `T`, which a `Tree` beside it would hide. */
export function typedSettings<T>(fields: Fields): z.ZodType<Tree, T | object> {
  const schema = z.record(z.string(), z.unknown());
  FIELDS_OF.set(schema, fields);
  return schema;
}
