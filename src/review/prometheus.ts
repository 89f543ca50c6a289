import type { Fleet, Site } from "./fleet";
import { countsOf, STATUSES } from "./report";

// The text format, as node_exporter's textfile collector reads it.

/** A site with more has only the most pressing listed, so that no host can flood the monitoring. */
const MOST_FINDINGS = 200;

type Sample = [labels: Record<string, string>, value: number];

const secondsAt = (time: string): number => Math.floor(Date.parse(time) / 1000);
const one = (value: number | boolean | undefined): Sample[] => (value === undefined ? [] : [[{}, Number(value)]]);

function findingsOf({ findings }: Site): Sample[] {
  const all = findings.flatMap(({ nodes, status, check = "", subject }) =>
    nodes.map((node): Sample => [{ node, status, check, subject }, 1]),
  );
  // Two samples with the same labels would make the collector drop the file.
  return [...new Map(all.map((sample) => [labelsOf(sample[0]), sample])).values()].slice(0, MOST_FINDINGS);
}

const METRICS: [name: string, help: string, samples: (site: Site) => Sample[]][] = [
  ["review_timestamp_seconds", "When the site was reviewed.", ({ time }) => one(secondsAt(time))],
  ["site_reachable", "Whether any machine of the site answered.", ({ site }) => one(site.reachable)],
  ["review_complete", "Whether everything could be checked.", ({ result }) => one(result !== "unknown")],
  [
    "baseline_outdated",
    "Whether pulumi up has changed the stack since the baseline was written.",
    ({ site }) => one(site.hasOldBaseline === true),
  ],
  [
    "findings",
    "The number of findings of each status.",
    (site) => STATUSES.map((status) => [{ status }, new Map(countsOf(site)).get(status) ?? 0]),
  ],
  ["finding_info", "One finding on one node.", findingsOf],
  [
    "kubernetes_info",
    "A version of Kubernetes that nodes of the site run.",
    ({ site }) => site.versions.map((version) => [{ version }, 1]),
  ],
  ["nodes", "The number of nodes in the stack.", ({ site }) => one(site.nodes?.total)],
  ["nodes_ready", "The number of those nodes that are Ready.", ({ site }) => one(site.nodes?.ready)],
  [
    "certificate_expiry_timestamp_seconds",
    "When the site's next certificate expires.",
    ({ site: { certificate: next } }) =>
      next ? [[{ node: next.node, certificate: next.name }, secondsAt(next.expires)]] : [],
  ],
  [
    "backup_timestamp_seconds",
    "When the last backup was taken, or 0 if the site's machines know of none.",
    ({ site }) => (site.reachable ? one(site.backup ? secondsAt(site.backup.takenAt) : 0) : []),
  ],
];

/** Through UTF-8, which has no half of a character that was cut in two. */
function labelsOf(labels: Record<string, string>): string {
  const escaped = (text: string): string =>
    Buffer.from(text).toString().replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n");
  return Object.entries(labels)
    .map(([name, text]) => `${name}="${escaped(text)}"`)
    .join(",");
}

export function renderPrometheus({ sites }: Fleet): string {
  return METRICS.flatMap(([short, help, samplesOf]) => {
    const name = `airlock_${short}`;
    const samples = sites.flatMap((site) =>
      samplesOf(site).map(([labels, value]) => `${name}{${labelsOf({ site: site.name, ...labels })}} ${value}`),
    );
    return samples.length > 0 ? [`# HELP ${name} ${help}`, `# TYPE ${name} gauge`, ...samples] : [];
  }).join("\n");
}
