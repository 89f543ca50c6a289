import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import { checkout } from "../lab/cache";
import { must } from "../lab/command";
import { alternate, type Row, rowOf, seconds } from "./measure";

const times = <T>(count: number, make: (at: number) => T) => Array.from({ length: count }, (_, at) => make(at));

/** Shaped like a monitoring stack: long definitions, dashboards as JSON in ConfigMaps, and workloads. */
function stack(copy: number): string {
  const field = { type: "string", description: "What this field is for: see https://docs.example/fields. ".repeat(6) };
  const properties = Object.fromEntries(times(1000, (at) => [`field${at}`, field]));
  const panels = times(150, (id) => ({
    id,
    title: "Images pulled",
    expr: `sum(rate(node:pulls:total{job="a/b${id}"}[5m]))`,
  }));
  const object = (apiVersion: string, kind: string, at: number, more: object) => ({
    ...{ apiVersion, kind, metadata: { name: `part-${copy}-${at}` } },
    ...more,
  });
  const container = (at: number) => ({
    image: `apps.example/part${at}:${copy}`,
    args: [`--helper-image=apps.example/helper${at}:${copy}`],
  });
  const objects = [
    ...times(10, (at) => object("apiextensions.k8s.io/v1", "CustomResourceDefinition", at, { spec: { properties } })),
    ...times(40, (at) =>
      object("v1", "ConfigMap", at, { data: { "board.json": JSON.stringify({ panels }, null, 4) } }),
    ),
    ...times(80, (at) => object("v1", "Pod", at, { spec: { containers: [container(at)] } })),
  ];
  return objects.map((each) => stringify(each, { aliasDuplicateObjects: false })).join("---\n");
}

/** `airlock plan` of an add-on with 1,300 objects, beside one with a tenth of them. */
export async function planAddon(): Promise<Row[]> {
  const cwd = await mkdtemp(join(tmpdir(), "airlock-bench-"));
  const timed = async (copies: number) => {
    const spec = {
      ...{ name: "large", kubernetesVersion: "1.34.3", controlPlanes: [{ name: "cp1", address: "192.0.2.11" }] },
      addons: [{ name: "stack", manifest: `stack${copies}` }],
    };
    await mkdir(join(cwd, `stack${copies}`));
    for (const [at, text] of times(copies, stack).entries())
      await writeFile(join(cwd, `stack${copies}`, `${at}.yaml`), text);
    await writeFile(join(cwd, `${copies}.yaml`), stringify(spec));
    return () =>
      seconds(() => must([process.execPath, join(checkout, "bin/airlock"), "plan", `${copies}.yaml`], { cwd }));
  };
  try {
    return [
      rowOf("plan-addon", "s", await alternate(3, { airlock: await timed(10), "a tenth of it": await timed(1) })),
    ];
  } finally {
    await rm(cwd, { recursive: true });
  }
}
