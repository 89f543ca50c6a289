import { type JavaScriptValue, Struct } from "google-protobuf/google/protobuf/struct_pb";
import { isTree, mapValues, type Secrets, type Tree } from "../base";
import { pack, SIGNATURE, unpack } from "./packing";

const SECRET = "1b47061264138c4ac30d75fd1eb44270";

function unwrap(value: unknown, secrets: Secrets): unknown {
  if (Array.isArray(value)) return value.map((item) => unwrap(item, secrets));
  if (!isTree(value)) return value;
  if (value[SIGNATURE] !== SECRET) return mapValues(value, (inner) => unwrap(inner, secrets));
  const plain = unwrap(value.value, secrets);
  secrets.add(plain);
  return plain;
}

/** Plain data from the engine. Its secrets are remembered, so a change of marking alone is never a diff. */
export function decode(struct: Struct | undefined, secrets: Secrets): Tree {
  const plain = unpack(unwrap(struct?.toJavaScript() ?? {}, secrets) as Tree);
  secrets.mark(plain, (text) => text);
  return plain;
}

export function encode(value: object, secrets: Secrets): Struct {
  const packed = pack(JSON.parse(JSON.stringify(value)), secrets);
  const marked = secrets.mark(packed, (text) => ({ [SIGNATURE]: SECRET, value: text }));
  return Struct.fromJavaScript(marked as Record<string, JavaScriptValue>);
}
