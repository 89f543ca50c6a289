import { hasUnknown, isTree, memo, type Secrets, type Tree, UNKNOWN } from "../base";

// The input `access` repeats the SSH settings of many hosts in many resources, and is never shown in a diff. So the state
// has it as one line of JSON, and each of its secrets once, however many hosts share that key.

/** The key by which Pulumi marks a secret. */
export const SIGNATURE = "4dabf18193072939515e22adb298388d";
/** Stands in the JSON for a secret, with its place in the list. The keys that users choose are names of nodes and registries. */
const SECRET_AT = "airlock:secret";

interface Packed {
  json: string;
  secrets: string[];
}

/**
 * These fill thousands of lines with digests and logins, and the summary of a preview names what changes in them.
 * Pulumi prints a key that starts with two underscores only where an update changes it.
 */
const HIDDEN = ["access", "images", "programs", "crictl", "pinned", "guessed"];
export const storedKey = (key: string): string => (HIDDEN.includes(key) ? `__${key}` : key);
const renamed = (tree: Tree, rename: (key: string) => string): Tree =>
  Object.fromEntries(Object.entries(tree).map(([key, value]) => [rename(key), value]));

/** The secrets are still plain strings, which `secrets` will mark. Only inputs have an `access`. */
export function pack(value: Tree, secrets: Secrets): Tree {
  return "access" in value ? renamed(packAccess(value, secrets), storedKey) : value;
}

/** Format 1 of the state, and a program's own inputs, have no hidden keys. */
export function unpack(value: Tree): Tree {
  return unpackAccess(renamed(value, (key) => HIDDEN.find((each) => storedKey(each) === key) ?? key));
}

function packAccess(inputs: Tree, secrets: Secrets): Tree {
  if (!isTree(inputs.access)) return inputs;
  // A saved plan lets only an unknown value take another shape later.
  if (hasUnknown(inputs.access)) return { ...inputs, access: UNKNOWN };
  // A password among the other inputs may be part of a string in `access`.
  secrets.within(inputs);
  const places = new Map<string, number>();
  const marked = secrets.mark(inputs.access, (text) => ({ [SECRET_AT]: memo(places, text, () => places.size) }));
  return { ...inputs, access: { json: JSON.stringify(marked), secrets: [...places.keys()] } satisfies Packed };
}

function unpackAccess(inputs: Tree): Tree {
  if (!isTree(inputs.access) || typeof inputs.access.json !== "string") return inputs;
  const { json, secrets } = inputs.access as unknown as Packed;
  const revive = (_key: string, value: unknown): unknown =>
    isTree(value) && SECRET_AT in value ? secrets[value[SECRET_AT] as number] : value;
  return { ...inputs, access: JSON.parse(json, revive) };
}
