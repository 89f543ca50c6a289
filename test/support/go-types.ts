import type { Fields, FieldType } from "../../src/spec/schema/typed-settings";
import { moduleFile } from "../lab/sources/go";

// Reads the JSON shape of Kubernetes' config types from their Go source.

const BASICS: [RegExp, FieldType][] = [
  [/^bool$/, "boolean"],
  [/^u?int\d*$/, "integer"],
  [/^float\d+$/, "number"],
  [/^string$|^Time$/, "string"],
  [/^Duration$/, "duration"],
  // Each is a string or a number.
  [/^(Quantity|QuantityValue|TimeOrMetaDuration)$/, "any"],
];

function shapeOf(written: string, source: string): FieldType {
  const type = written.replace(/^\*/, "");
  if (type.startsWith("[]")) return [shapeOf(type.slice(2), source)];
  if (type.startsWith("map[")) return { "*": shapeOf(type.replace(/^map\[.*?\]/, ""), source) };
  const name = type.replace(/^\w+\./, "");
  const basic = BASICS.find(([pattern]) => pattern.test(name));
  if (basic) return basic[1];
  if (name === "ObjectMeta") return "any";
  const [, body, alias] = new RegExp(`^type ${name} (?:struct \\{\\n([^]*?)^\\}|(\\S+))`, "m").exec(source) ?? [];
  if (alias) return shapeOf(alias, source);
  if (body === undefined) throw new Error(`the Go source has no type ${name}`);
  const fields = [...body.matchAll(/^\t(?:\w+\s+)?([\w.*[\]]+)\s+`json:"([^",]*)/gm)];
  return Object.fromEntries(
    fields.flatMap(([, inner, key]) => {
      if (inner.endsWith("TypeMeta") || key === "-") return [];
      return key ? [[key, shapeOf(inner, source)]] : Object.entries(shapeOf(inner, source));
    }),
  );
}

/** `version` is that of Kubernetes, such as 1.37.3. */
export async function goFields(version: string): Promise<Record<"kubelet" | "kubeProxy" | "auditPolicy", Fields>> {
  const read = async (...files: string[]) => {
    const texts: string[] = [];
    for (const [module, ...path] of files.map((file) => file.split("/")))
      texts.push(await moduleFile(`k8s.io/${module}`, version.replace(/^1/, "0"), path.join("/")));
    return texts.join("\n");
  };
  const shared = await read(
    ...["logs/api/v1", "tracing/api/v1", "config/v1alpha1"].map((folder) => `component-base/${folder}/types.go`),
    "api/core/v1/types.go",
  );
  const of = async (name: string, file: string) => shapeOf(name, `${await read(file)}\n${shared}`) as Fields;
  return {
    kubelet: await of("KubeletConfiguration", "kubelet/config/v1beta1/types.go"),
    kubeProxy: await of("KubeProxyConfiguration", "kube-proxy/config/v1alpha1/types.go"),
    auditPolicy: await of("Policy", "apiserver/pkg/apis/audit/v1/types.go"),
  };
}
