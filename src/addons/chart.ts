import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expandPath, inScratchFolder, valueAt } from "../base";
import type { AddonSource } from "../spec/schema/addon";
import { runTool } from "./tools";
import { documentsIfAny } from "./yaml";

// `helm template` only adds to a list of every API that Kubernetes ever had, removed ones too. So the chart gets one
// more template, which cuts the list down to the APIs that were added. It also prints the charts' annotations.

/** Helm runs the deepest template first. */
const OWN_TEMPLATE = `templates/${"0/".repeat(32)}airlock.yaml`;
/** A copy of `KubeVersion` would lose its methods, so it becomes a map. Printed whole, it must still be the version. */
const PRINTED_VERSION = /map\[GitVersion:(\S+) Major:\S+ Minor:\S+ String:\S+ Version:[^\s\]]+\]/g;
const TAR_END_BYTES = 1024;

function ownTemplate(apiCount?: number): string {
  const capabilities = `{{- $all := .Capabilities.APIVersions }}
{{- $v := .Capabilities.KubeVersion }}
{{- $version := dict "Version" $v.Version "GitVersion" $v.Version "String" $v.Version "Major" $v.Major "Minor" $v.Minor }}
{{- $capabilities = dict "KubeVersion" $version "HelmVersion" .Capabilities.HelmVersion "APIVersions" (slice $all (sub (len $all) ${apiCount})) }}`;
  return `{{- define "airlock.visit" }}
{{- $_ := set .chart "Capabilities" .capabilities }}
  - {{ dict "name" .chart.Chart.Name "annotations" .chart.Chart.Annotations | toJson }}
{{- range .chart.Subcharts }}{{ include "airlock.visit" (dict "chart" . "capabilities" $.capabilities) }}{{ end }}
{{- end }}
{{- $capabilities := .Capabilities }}
${apiCount === undefined ? "" : capabilities}
charts:
{{- include "airlock.visit" (dict "chart" . "capabilities" $capabilities) }}
`;
}

/** Gzip streams can be joined, and so can tars if the first lacks its end. */
async function withOwnTemplate(packed: Buffer, apiCount?: number): Promise<Buffer> {
  const tar = (require("tar-stream") as typeof import("tar-stream")).pack();
  tar.entry({ name: `chart/${OWN_TEMPLATE}` }, ownTemplate(apiCount));
  tar.finalize();
  return Buffer.concat([gzipSync((await buffer(tar)).subarray(0, -TAR_END_BYTES)), packed]);
}

export interface ChartOutput {
  /** Each document, with the file that it came from. */
  texts: [file: string, text: string][];
  /** The chart and its enabled subcharts. */
  charts: { name: string; annotations: Record<string, string> | null }[];
}

interface ChartOptions {
  kubernetesVersion: string;
  /** All that the chart sees beside its own `apiVersions`. Without it, the chart sees Helm's list. */
  apis?: string[];
  env?: NodeJS.ProcessEnv;
}

/** Values go in on standard input, since they may hold secrets. */
export async function renderChart(source: AddonSource, packed: Buffer, options: ChartOptions): Promise<ChartOutput> {
  const { kubernetesVersion, apis, env } = options;
  const added = [...(apis ?? []), ...source.apiVersions.flatMap((each) => each.split(","))];
  const output = await inScratchFolder(async (folder) => {
    const chart = join(folder, "chart.tgz");
    await writeFile(chart, await withOwnTemplate(packed, apis && added.length));
    const command = [
      ...["helm", "template", source.name, chart, "--include-crds", "--skip-tests"],
      ...[`--namespace=${source.namespace}`, `--kube-version=${kubernetesVersion}`],
      ...added.map((version) => `-a=${version}`),
      ...[...source.valuesFiles.map(expandPath), "-"].map(
        (file) => `--values=${JSON.stringify(file).replaceAll("\\\\", "\\")}`,
      ),
    ];
    const what = `the add-on ${source.name}: cannot render the chart ${source.chart}`;
    return runTool([command], what, { input: JSON.stringify(source.values), env });
  });
  const texts = output
    .replace(PRINTED_VERSION, "$1")
    .split(/^---\n(?=# Source: )/m)
    .map((text): [string, string] => {
      const [head = "", file = ""] = /^# Source: (.*)\n/.exec(text) ?? [];
      return [file, text.slice(head.length)];
    });
  const own = texts.find(([file]) => file.endsWith(OWN_TEMPLATE));
  const charts = valueAt(documentsIfAny(own?.[1] ?? "")?.[0], ["charts"]) as ChartOutput["charts"];
  return { texts: texts.filter((each) => each !== own), charts };
}
