import { fieldOf, isUnknown } from "../../base";
import { RUNTIMES } from "../../runtime/drivers";
import { type Problem, under } from "../problems";
import type { RuntimeSpec } from "../schema/cluster";
import { keysIn, rule } from "./rule";

export function checkRuntime(runtime: RuntimeSpec, kubernetes: string): Problem[] {
  const [kind, version] = [fieldOf(runtime, "kind"), fieldOf(runtime, "version")];
  if (isUnknown(kind)) return [];
  const { versions, conflict, reserved } = RUNTIMES[kind].spec;
  const [known, advice] = versions;
  const unknown = rule(["version"], version, () => version && !known.test(version) && advice);
  return [
    ...(unknown.length > 0
      ? unknown
      : rule(["version"], [version, kubernetes], () => version && conflict?.(version, kubernetes))),
    ...keysIn(fieldOf(runtime, "settings"), ["settings"]).flatMap(([path, key, value]) =>
      rule(path, [], () => (value === null ? "needs a value" : reserved(key, value, path.slice(1)))),
    ),
  ];
}

export function checkNodeRuntimes(
  key: string,
  nodes: { runtime?: RuntimeSpec }[],
  kubernetesVersion: string,
): Problem[] {
  return (isUnknown(nodes) ? [] : nodes).flatMap(({ runtime }, index) =>
    runtime ? under([key, index, "runtime"], checkRuntime(runtime, kubernetesVersion)) : [],
  );
}
