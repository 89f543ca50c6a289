import { isTree, isUnknown, oneLine, valueAt } from "../../base";
import { nearMiss } from "../near-miss";
import { formatPath, type Path, type Problem } from "../problems";
import { AUDIT_POLICY_FIELDS, KUBE_PROXY_FIELDS, KUBELET_FIELDS } from "../schema/kubernetes-fields";
import { ANY_KEY, type Fields, type FieldType, isList, type Scalars } from "../schema/typed-settings";

const SCALARS: Record<keyof Scalars, [fits: (value: unknown) => boolean, kind: string]> = {
  string: [(value) => typeof value === "string", "a string"],
  integer: [Number.isInteger, "a whole number"],
  number: [(value) => typeof value === "number", "a number"],
  boolean: [(value) => typeof value === "boolean", "true or false"],
  duration: [(value) => typeof value === "string", "a duration such as 30s"],
  any: [() => true, "anything"],
};

/** Never quotes a value, which may be a secret. */
function doubtsOn(value: unknown, type: FieldType, path: Path, owner: string): Problem[] {
  if (value === undefined || value === null || isUnknown(value)) return [];
  const expected = (kind: string): Problem[] => [{ path, message: `${owner} expects ${kind}` }];
  if (typeof type === "string") return SCALARS[type][0](value) ? [] : expected(SCALARS[type][1]);
  if (isList(type))
    return Array.isArray(value)
      ? value.flatMap((item, index) => doubtsOn(item, type[0], [...path, index], owner))
      : expected("a list");
  if (!isTree(value)) return expected("a map");
  return Object.entries(value).flatMap(([key, inner]) => {
    const known = Object.hasOwn(type, key) ? type[key] : type[ANY_KEY];
    if (known) return doubtsOn(inner, known, [...path, key], owner);
    // `{ token:x }` is one key to YAML.
    const [name = "", ...rest] = key.split(/[:=]/);
    if (rest.length > 0) return { path: [...path, name], message: "needs a colon and a space before its value" };
    const near = nearMiss(name, Object.keys(type));
    const hint = near ? `did you mean "${near}"?` : "it is passed on as it is";
    return { path: [...path, name], message: `unknown field of ${owner}; ${hint}` };
  });
}

function doubtsOnFailover(spec: object): Problem[] {
  const listAt = (...keys: string[]): unknown[] => [valueAt(spec, keys) ?? []].flat();
  const kindOf = (node: unknown): unknown => valueAt(valueAt(node, ["runtime"]) ? node : spec, ["runtime", "kind"]);
  const hasDocker = [...listAt("controlPlanes"), ...listAt("workers")].some((node) => kindOf(node) === "docker");
  const message = "Docker cannot fail over to another registry, so nodes with that runtime pull only from the first";
  return hasDocker && listAt("mirror", "hosts").length > 1 ? [{ path: ["mirror", "hosts"], message }] : [];
}

/**
 * The fields that the kubelet, kube-proxy, the audit policy or a runtime would not follow, each as `place: why`. It takes a
 * cluster's spec, or the arguments of a `KubeadmControlPlane` or a `WorkerPool`. Any part may be unknown.
 */
export function settingWarnings(spec: object): string[] {
  const at = (from: unknown, prefix: Path, keys: string[], fields: Fields, owner: string): Problem[] =>
    doubtsOn(valueAt(from, keys), fields, [...prefix, ...keys], owner);
  const kubeletOf = (from: unknown, prefix: Path): Problem[] =>
    at(from, prefix, ["kubelet"], KUBELET_FIELDS, "the kubelet");
  const policy = { apiVersion: "string", kind: "string", ...AUDIT_POLICY_FIELDS } as const;
  return [
    ...doubtsOnFailover(spec),
    ...kubeletOf(spec, []),
    ...at(spec, [], ["kubeProxy"], KUBE_PROXY_FIELDS, "kube-proxy"),
    ...at(spec, [], ["apiServer", "audit", "policy"], policy, "the audit policy"),
    ...["controlPlanes", "workers", "nodes"].flatMap((key) => {
      const nodes = valueAt(spec, [key]);
      return Array.isArray(nodes) ? nodes.flatMap((node, index) => kubeletOf(node, [key, index])) : [];
    }),
  ].map(({ path, message }) => `${oneLine(formatPath(path))}: ${message}`);
}
