// The compiler drops the comments of a zod schema's keys from the declarations. This puts them back, from the
// generated Pulumi schema, so that a user's editor describes every argument.
import { readFileSync, writeFileSync } from "node:fs";
import ts from "typescript";

const inPackage = (path) => new URL(`../${path}`, import.meta.url);
const { resources, types } = JSON.parse(readFileSync(inPackage("schema/pulumi.json"), "utf8"));

/** The keys of every table that a value may be, or hold. */
function keysOf({ $ref, oneOf, items, additionalProperties }) {
  if ($ref) return types[$ref.replace("#/types/", "")]?.properties ?? {};
  return Object.assign({}, ...(oneOf ?? [items ?? additionalProperties ?? []].flat()).map(keysOf));
}

/** Gives each comment that is missing below a node, with its place. */
function* commentsFor(node, keys) {
  const key = ts.isPropertySignature(node) && Object.hasOwn(keys, node.name.text) && keys[node.name.text];
  if (ts.isPropertySignature(node) && !key) return;
  if (key && !node.jsDoc) yield [node.getStart(), `/** ${key.description.replaceAll("*/", "*\\/")} */\n`];
  for (const child of node.getChildren()) yield* commentsFor(child, key ? keysOf(key) : keys);
}

function placeOf(component) {
  if (component === "OfflineCluster") return ["dist/spec/schema/cluster.d.ts", "clusterSchema"];
  return [`dist/components/${component.replace(/\B[A-Z]/g, "-$&").toLowerCase()}.d.ts`, "schema"];
}

for (const [token, { inputProperties }] of Object.entries(resources)) {
  const [path, constant] = placeOf(token.split(":").at(-1));
  let text = readFileSync(inPackage(path), "utf8");
  const declaration = ts
    .createSourceFile(path, text, ts.ScriptTarget.Latest, true)
    .statements.flatMap((statement) => statement.declarationList?.declarations ?? [])
    .find(({ name }) => name.text === constant);
  for (const [at, comment] of [...commentsFor(declaration, inputProperties)].reverse())
    text = text.slice(0, at) + comment + text.slice(at);
  writeFileSync(inPackage(path), text);
}
