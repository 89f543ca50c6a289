import { z } from "zod";
import { hasUnknown, isTooDeep, isTree, isUnknown, MAX_DEPTH, type Tree, UNKNOWN } from "../../base";
import { mayBeMeant, nearMiss } from "../near-miss";
import type { Path, Problem } from "../problems";
import { chartValues } from "./values";

export interface Parsed<T> {
  /** Wherever the input was unknown or wrong, this holds `UNKNOWN`, whatever its type says. */
  value: T;
  problems: Problem[];
}

/**
 * Checks a value against a schema field by field. Unlike zod's own `parse`, it still gives the good fields
 * and their defaults when others are wrong or not known yet, so previews and checks across fields can go on.
 */
export function parse<S extends z.ZodType>(schema: S, input: unknown): Parsed<z.output<S>> {
  if (isTooDeep(input)) {
    const message = `is nested more than ${MAX_DEPTH} levels deep, or contains itself`;
    return { value: UNKNOWN as z.output<S>, problems: [{ path: [], message }] };
  }
  const problems: Problem[] = [];
  return { value: walk(schema, input, [], problems) as z.output<S>, problems };
}

function walk(schema: z.core.$ZodType, given: unknown, path: Path, problems: Problem[]): unknown {
  // A key with nothing after it is null in YAML, and means the same as no key.
  const input = given ?? undefined;
  if (isUnknown(input)) return UNKNOWN;
  const inner = unwrap(schema);
  const long = inner instanceof z.ZodUnion ? inner.options[1] : undefined;
  // A short form or a map. Only the form that was written is checked, so that the message fits it.
  if (inner instanceof z.ZodUnion && long instanceof z.ZodObject && input !== undefined)
    return walk(isTree(input) ? long : (inner.options[0] ?? long), input, path, problems);
  if (inner instanceof z.ZodObject && isTree(input)) return walkObject(inner, input, path, problems);
  if (inner instanceof z.ZodArray && Array.isArray(input) && input.length > 0) {
    return input.map((item, index) => walk(inner.element, item, [...path, index], problems));
  }
  if (inner === chartValues && isTree(input)) return input;
  if (hasUnknown(input)) return UNKNOWN;
  const result = z.safeParse(schema, input, { error: describe });
  if (result.success) return result.data;
  for (const issue of result.error.issues) {
    problems.push({ path: [...path, ...(issue.path as Path)], message: issue.message });
  }
  return UNKNOWN;
}

function walkObject(schema: z.ZodObject, input: Tree, path: Path, problems: Problem[]): Tree {
  const keys = Object.keys(schema.shape);
  for (const key of Object.keys(input).filter((name) => !keys.includes(name))) {
    // `{ password:x }` is one key to YAML, and what follows the colon may be a secret.
    const [name = "", ...value] = key.split(/[:=]/);
    const candidates = keys.filter((each) => mayBeMeant(each, name));
    const near = nearMiss(name, candidates);
    const hint = near ? `did you mean "${near}"?` : `the keys here are ${keys.join(", ")}`;
    const message = value.length > 0 ? "needs a colon and a space before its value" : `unknown key; ${hint}`;
    problems.push({ path: [...path, name], message });
  }
  const entries = keys.map((key) => [key, walk(schema.shape[key], input[key], [...path, key], problems)]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function unwrap(schema: z.core.$ZodType): z.core.$ZodType {
  const wrapped = schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault;
  return wrapped ? unwrap(schema.unwrap()) : schema;
}

const KINDS: Record<string, string> = {
  string: "a string",
  number: "a number",
  int: "a whole number",
  boolean: "a boolean (true or false)",
  array: "a list",
  object: "a map",
  record: "a map",
};

/** Never quotes the value, which may be a secret. */
function describe(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "is required";
  if (issue.code === "invalid_type") {
    const unquoted = issue.expected === "string" && ["number", "boolean"].includes(typeof issue.input);
    if (unquoted) return "must be a string; put it in quotes, since YAML reads 3.10 as the number 3.1";
    return `must be ${KINDS[issue.expected] ?? issue.expected}`;
  }
  if (issue.code === "invalid_value") {
    const near = typeof issue.input === "string" && nearMiss(issue.input, issue.values.map(String));
    return `must be ${issue.values.join(" or ")}${near && issue.values.length > 1 ? `; did you mean "${near}"?` : ""}`;
  }
  return issue.code === "invalid_key" ? issue.issues[0]?.message : undefined;
}
