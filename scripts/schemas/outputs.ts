import { z } from "zod";
import { VERSION } from "../../src/base/versions";
import { clusterSchema } from "../../src/spec/schema/cluster";
import { ANY_KEY, FIELDS_OF, type FieldType, isList } from "../../src/spec/schema/typed-settings";
import { COMMANDS_PAGE, commandsPage } from "./commands";
import { defaultOf, type Field, type Model, oneOf, type Shape, valuesOf } from "./model";
import { referencePage } from "./reference";

// biome-ignore lint/suspicious/noExplicitAny: JSON Schema, walked beside the model that it was made from
type Json = Record<string, any>;

function described(field: Field): string {
  const values = valuesOf(field.shape);
  return [field.description, ...(values.length > 1 ? [oneOf(values)] : []), ...defaultOf(field)].join(" ");
}

const tokenOf = (name: string): string => `airlock:index:${name}`;

function pulumiType(shape: Shape): Json {
  if (shape.kind === "table") return { $ref: `#/types/${tokenOf(shape.name)}` };
  if (shape.kind === "component") return { $ref: `#/resources/${tokenOf(shape.name)}` };
  if (shape.kind === "union") return { oneOf: shape.options.map(pulumiType) };
  if (shape.kind === "array") return { type: "array", items: pulumiType(shape.items) };
  if (shape.kind === "map") return { type: "object", additionalProperties: pulumiType(shape.items) };
  // Beside a plain string, which programs passed before there were enums.
  if ("enumName" in shape && shape.enumName)
    return { oneOf: [{ type: "string" }, { type: "string", $ref: `#/types/${tokenOf(shape.enumName)}` }] };
  return shape.kind === "any" ? { $ref: "pulumi.json#/Any" } : { type: shape.kind };
}

function properties(fields: Field[]): Json {
  const entry = (field: Field): Json => ({
    ...pulumiType(field.shape),
    description: described(field),
    ...(field.secret && { secret: true }),
  });
  return Object.fromEntries(fields.map((field) => [field.name, entry(field)]));
}

const requiredIn = (fields: Field[]): string[] => fields.filter(({ required }) => required).map(({ name }) => name);

const FILE = {
  type: "string",
  plain: true,
  description: "The path of a `cluster.yaml` to read the arguments from. An argument given here replaces that key.",
};

/** Only `airlock bundle` reads these, from a file. One has a key, `pulumi`, that a Pulumi schema may not. */
const BUNDLE_KEYS = ["carry", "upstream"];

function shapesIn(shape: Shape): Shape[] {
  if (shape.kind === "table") return [shape, ...shape.fields.flatMap((field) => shapesIn(field.shape))];
  return shape.kind === "union" ? shape.options.flatMap(shapesIn) : "items" in shape ? shapesIn(shape.items) : [shape];
}

function namedType(shape: Shape): [string, Json][] {
  if (shape.kind === "table")
    return [
      [
        tokenOf(shape.name),
        { type: "object", properties: properties(shape.fields), required: requiredIn(shape.fields) },
      ],
    ];
  if (!("enumName" in shape && shape.enumName)) return [];
  return [[tokenOf(shape.enumName), { type: "string", enum: shape.values?.map((value) => ({ value })) }]];
}

function pulumiSchema(model: Model): Json {
  const components = model.components.map((each) => ({
    ...each,
    inputs: each.inputs.filter(({ name }) => !BUNDLE_KEYS.includes(name)),
  }));
  const types = components.flatMap(({ inputs }) => inputs.flatMap(({ shape }) => shapesIn(shape))).flatMap(namedType);
  const resources = components.map(({ name, description, inputs, outputs }) => {
    const takesFile = name === "OfflineCluster";
    const resource = {
      ...{ isComponent: true, description, properties: properties(outputs), required: requiredIn(outputs) },
      inputProperties: { ...(takesFile && { file: FILE }), ...properties(inputs) },
      requiredInputs: takesFile ? [] : requiredIn(inputs),
    };
    return [tokenOf(name), resource];
  });
  return {
    ...{ name: "airlock", version: VERSION, displayName: "Airlock", license: "MIT" },
    description: "Builds and keeps kubeadm clusters on machines with no internet.",
    resources: Object.fromEntries(resources),
    types: Object.fromEntries(types),
  };
}

function describe(node: Json, shape: Shape): void {
  if (shape.kind === "array") describe(node.items, shape.items);
  if (shape.kind === "union")
    for (const [index, option] of shape.options.entries()) describe(node.anyOf?.[index] ?? {}, option);
  for (const field of shape.kind === "table" ? shape.fields : []) {
    node.properties[field.name].description = described(field);
    describe(node.properties[field.name], field.shape);
  }
}

/** It allows more fields, as a later Kubernetes has them, and `null`, which takes a setting away. */
function jsonType(type: FieldType): Json {
  const nullable = (name: string): Json => ({ type: [name, "null"] });
  if (typeof type === "string") return type === "any" ? {} : nullable(type === "duration" ? "string" : type);
  if (isList(type)) return { ...nullable("array"), items: jsonType(type[0]) };
  if (type[ANY_KEY]) return { ...nullable("object"), additionalProperties: jsonType(type[ANY_KEY]) };
  const properties = Object.fromEntries(Object.entries(type).map(([name, inner]) => [name, jsonType(inner)]));
  return { ...nullable("object"), properties };
}

function addTypedFields({ zodSchema, jsonSchema }: { zodSchema: unknown; jsonSchema: Json }): void {
  const fields = FIELDS_OF.get(zodSchema);
  if (fields) jsonSchema.properties = jsonType(fields).properties;
}

function editorSchema({ components: [cluster] }: Model): Json {
  const options = { io: "input", target: "draft-7", override: addTypedFields } as const;
  const schema = JSON.parse(JSON.stringify(z.toJSONSchema(clusterSchema, options)));
  describe(schema, { kind: "table", name: "", fields: cluster?.inputs ?? [] });
  return { title: "An Airlock cluster", ...schema };
}

/** By path in the project. */
export function generatedFiles(model: Model): Record<string, string> {
  const json = (value: Json): string => `${JSON.stringify(value, null, 2)}\n`;
  return {
    "schema/pulumi.json": json(pulumiSchema(model)),
    "schema/cluster.json": json(editorSchema(model)),
    "docs/reference.md": referencePage(model),
    [COMMANDS_PAGE]: commandsPage(),
  };
}
