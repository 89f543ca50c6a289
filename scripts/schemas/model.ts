import { join } from "node:path";
import ts from "typescript";
import { z } from "zod";
import { SECRET_KEYS } from "../../src/base/secrets";
import { CATALOGUE } from "../../src/components/internal/catalogue";

// The zod schemas give the shapes. The descriptions are their JSDoc.

export type Shape =
  | { kind: "string" | "number" | "integer" | "boolean" | "any"; values?: unknown[]; enumName?: string }
  | { kind: "array" | "map"; items: Shape }
  | { kind: "union"; options: Shape[] }
  | { kind: "component"; name: string }
  | Table;

export interface Table {
  kind: "table";
  name: string;
  fields: Field[];
}

export interface Field {
  name: string;
  shape: Shape;
  description: string;
  required: boolean;
  secret: boolean;
  usual?: unknown;
}

export interface ComponentModel {
  name: string;
  description: string;
  /** TypeScript, from its `@example`. */
  example: string;
  inputs: Field[];
  outputs: Field[];
}

export interface Model {
  components: ComponentModel[];
  tables: Table[];
}

/** By the key that first has them, where that makes a poor name. Programs use these, so they never change. */
const TABLE_NAMES: Record<string, string> = {
  "Carry.operator": "Operator",
  "Operator.node": "Tool",
  "Operator.plugins": "Plugin",
  "Ssh.jump": "JumpHost",
  "Mirror.replicas": "MirrorReplica",
  "Mirror.via": "SshHost",
  "Mirror.pull": "Login",
  "Images.extra": "ExtraImage",
  "Images.fromDocker": "DockerImage",
  "ImagesOverrides.kube-apiserver": "Override",
  "ApiServer.extraVolumes": "ExtraVolume",
  "ApiServer.audit": "Audit",
  "ApiServer.encryptionKeys": "EncryptionKey",
  "Os.files": "OsFile",
  "ApiServer.authentication": "Authentication",
  "Authentication.jwt": "Jwt",
  "Jwt.claimValidationRules": "ClaimRule",
  "Jwt.claimMappings": "ClaimMappings",
  "Jwt.userValidationRules": "UserRule",
  "ClaimMappings.username": "PrefixedClaim",
  "ClaimMappings.uid": "Claim",
  "ClaimMappings.extra": "ExtraClaim",
  "Authentication.anonymous": "Anonymous",
  "Anonymous.conditions": "AnonymousPath",
  "ApiServer.authorization": "Authorization",
  "Authorization.authorizers": "Authorizer",
  "ApiServer.admission": "Admission",
  "Admission.podSecurity": "PodSecurity",
  "ApiServer.files": "ApiServerFile",
  "OfflineCluster.patches": "Patch",
  "OfflineCluster.controlPlanes": "Node",
  "OfflineCluster.addons": "AddonSource",
  "Signatures.require": "Publisher",
  "Node.taints": "Taint",
  "AddonSource.imagesAt": "ImagePointer",
  "Drift.accept": "AcceptedFinding",
  "NodeRuntimeConfig.nodes": "Machine",
  "KubeadmControlPlane.nodes": "Member",
};
/** Likewise. */
const ENUM_NAMES: Record<string, string> = {
  "Carry.architectures": "Architecture",
  "Images.pullPolicy": "PullPolicy",
  "ExtraImage.nodes": "NodeGroup",
  "Runtime.cniPlugins": "CniPlugin",
  "ExtraVolume.pathType": "PathType",
  "JwtIssuer.egressSelectorType": "EgressSelectorType",
  "PodSecurityDefaults.enforce": "PodSecurityLevel",
  "Network.cni": "Cni",
  "Drift.maxDisruption": "MaxDisruption",
  "OfflineCluster.ignoreHostChecks": "HostCheck",
};
const nameAt = (place: string): string =>
  place.replace(/^OfflineCluster/, "").replace(/\.(.)/, (_, first) => first.toUpperCase());
const LISTED_KEYS: Record<string, (key: string) => string> = {
  ImagesOverrides: (key) => `Overrides for the ${key} image.`,
  UpstreamBinaries: (key) => `The file or URL to take ${key} from.`,
};
const SECRET_OUTPUTS = /^(kubeconfig|pull|push)$|Access$/;

class Reader {
  readonly tables = new Map<z.core.$ZodType, Table>();
  readonly enums = new Map<string, unknown[]>();

  constructor(private readonly checker: ts.TypeChecker) {}

  textOf(symbol?: ts.Symbol): string {
    return ts.displayPartsToString(symbol?.getDocumentationComment(this.checker)).replace(/\s+/g, " ");
  }

  typeAt(type: ts.Type | undefined, name: string): ts.Type | undefined {
    const symbol = type?.getProperty(name);
    return symbol && this.checker.getTypeOfSymbol(symbol).getNonNullableType();
  }

  fieldsOf(schema: z.ZodObject, type: ts.Type | undefined, owner: string): Field[] {
    return Object.entries(schema.shape).map(([name, inner]) => ({
      name,
      shape: this.shapeOf(inner, this.typeAt(type, name), `${owner}.${name}`),
      // Keys that are made from a list of names have nowhere to put a comment.
      description:
        this.textOf(type?.getProperty(name)) ||
        (type?.getProperty(name)?.declarations ? "" : (LISTED_KEYS[owner]?.(name) ?? "")),
      required: !z.safeParse(inner, undefined).success,
      secret: SECRET_KEYS.has(name),
      usual: inner instanceof z.ZodDefault ? inner.def.defaultValue : undefined,
    }));
  }

  private shapeOf(schema: z.core.$ZodType, type: ts.Type | undefined, place: string): Shape {
    const { checker } = this;
    const members = type?.isUnion() ? type.types : [type];
    if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault)
      return this.shapeOf(schema.unwrap(), type, place);
    if (schema instanceof z.ZodObject) {
      const own = members.find((each) => each && each.flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection));
      return this.tableOf(schema, own, place);
    }
    if (schema instanceof z.ZodArray) {
      const items = members.find((each) => each && checker.isArrayType(each))?.getNumberIndexType();
      return { kind: "array", items: this.shapeOf(schema.element, items, place) };
    }
    if (schema instanceof z.ZodRecord) return { kind: "map", items: this.shapeOf(schema.valueType, undefined, place) };
    if (schema instanceof z.ZodUnion)
      return { kind: "union", options: schema.options.map((each) => this.shapeOf(each, type, place)) };
    if (schema instanceof z.ZodCustom) {
      const options = (schema.description ?? "").split(/, | or /).map((name): Shape => ({ kind: "component", name }));
      return options.length === 1 ? (options[0] as Shape) : { kind: "union", options };
    }
    if (schema instanceof z.ZodEnum)
      return { kind: "string", values: schema.options, enumName: this.enumOf(schema.options, place) };
    if (schema instanceof z.ZodLiteral)
      return { kind: typeof schema.value === "string" ? "string" : "integer", values: [schema.value] };
    if (schema instanceof z.ZodNumber) return { kind: schema.isInt ? "integer" : "number" };
    return { kind: schema instanceof z.ZodString ? "string" : schema instanceof z.ZodBoolean ? "boolean" : "any" };
  }

  private enumOf(values: unknown[], place: string): string {
    const known = [...this.enums].find(([, each]) => String(each) === String(values));
    if (known) return known[0];
    const name = ENUM_NAMES[place] ?? nameAt(place);
    if (this.enums.has(name)) throw new Error(`two enums are named ${name}`);
    this.enums.set(name, values);
    return name;
  }

  private tableOf(schema: z.ZodObject, type: ts.Type | undefined, place: string): Table {
    const known = this.tables.get(schema);
    if (known) return known;
    const name = TABLE_NAMES[place] ?? nameAt(place);
    if ([...this.tables.values()].some((each) => each.name === name)) throw new Error(`two tables are named ${name}`);
    const table: Table = { kind: "table", name, fields: [] };
    this.tables.set(schema, table);
    table.fields = this.fieldsOf(schema, type, name);
    return table;
  }
}

function outputsOf(reader: Reader, checker: ts.TypeChecker, instance: ts.Type): Field[] {
  const field = (name: string, shape: Shape, description: string, required: boolean): Field => ({
    ...{ name, shape, description, required },
    secret: SECRET_OUTPUTS.test(name),
  });
  return instance.getProperties().flatMap((symbol) => {
    const { name } = symbol;
    const type = checker.typeToString(checker.getTypeOfSymbol(symbol));
    if (name === "images")
      return field(
        "imageRefs",
        { kind: "map", items: { kind: "string" } },
        "Maps each image's full original name to the name by which nodes pull it.",
        true,
      );
    if (name === "urn" || !type.startsWith("Output<")) return [];
    // What other stacks take stays untyped: an SDK would rename its keys, which those stacks then could not read.
    const login = type.startsWith("Output<Login") && [...reader.tables.values()].find(({ name }) => name === "Login");
    if (login) return field(name, login, reader.textOf(symbol), !type.includes("undefined"));
    const kind = /^Output<string( \| undefined)?>$/.test(type) ? "string" : "any";
    return field(name, { kind }, reader.textOf(symbol), !type.includes("undefined"));
  });
}

export function readModel(root: string): Model {
  const names = ["src/components/internal/catalogue.ts", "src/index.ts"].map((name) => join(root, name));
  const { config } = ts.readConfigFile(join(root, "tsconfig.json"), ts.sys.readFile);
  const program = ts.createProgram(names, ts.parseJsonConfigFileContent(config, ts.sys, root).options);
  const checker = program.getTypeChecker();
  const reader = new Reader(checker);
  const exported = (file = "", name: string): ts.Symbol => {
    const module = checker.getSymbolAtLocation(program.getSourceFile(file) as ts.SourceFile) as ts.Symbol;
    const symbol = checker.tryGetMemberInModuleExports(name, module) as ts.Symbol;
    return symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
  };
  const planIndex = checker.getTypeOfSymbol(exported(names[0], "CATALOGUE"));
  const components = Object.entries(CATALOGUE).map(([name, { schema }]) => {
    const symbol = exported(names[1], name);
    const input = [name, "schema", "_zod", "input"].reduce(
      (type: ts.Type | undefined, key) => reader.typeAt(type, key),
      planIndex,
    );
    const inputs = reader.fieldsOf(schema, input, name);
    const outputs = outputsOf(reader, checker, checker.getDeclaredTypeOfSymbol(symbol));
    const example = ts.displayPartsToString(symbol.getJsDocTags(checker).find((tag) => tag.name === "example")?.text);
    return { name, description: reader.textOf(symbol), example, inputs, outputs };
  });
  return { components, tables: [...reader.tables.values()] };
}

/** The keys that lack a description. */
export function undescribed({ components, tables }: Model): string[] {
  const all = [
    ...components.map(({ name, inputs, outputs }) => ({ name, fields: [...inputs, ...outputs] })),
    ...tables,
  ];
  return all.flatMap(({ name, fields }) =>
    fields.filter(({ description }) => !description).map((each) => `${name}.${each.name}`),
  );
}

/** The values that a string, or each item of a list, is limited to. */
export function valuesOf(shape: Shape): unknown[] {
  return shape.kind === "array" ? valuesOf(shape.items) : ("values" in shape && shape.values) || [];
}

export const oneOf = (values: unknown[]): string => `One of ${values.map((each) => `\`${each}\``).join(", ")}.`;

/** An empty list or map is not worth stating. */
export const defaultOf = ({ usual }: Field): string[] =>
  usual === undefined || typeof usual === "object" ? [] : [`Default \`${usual}\`.`];
