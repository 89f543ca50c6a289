import { fingerprint, orUndefined, type Tree } from "../../base";
import { type Finding, finding } from "../../drift";
import { type Difference, difference, diffSettings, diffText } from "../../files/diff";
import { yamlDocuments } from "../../files/formats";
import { flatten, MISSING } from "../../files/settings";
import type { ClusterView } from "../../kube/cluster-view";
import { type Container, type KubeObject, SYSTEM_OBJECTS } from "../../kube/objects";
import type { ClusterSettings } from "../../render/cluster-settings";
import { renderCorefile } from "../../render/corefile";
import { clusterConfiguration } from "../../render/kubeadm";
import type { ClusterOptions } from "../../spec/schema/cluster";

export interface ServiceSettings extends Pick<ClusterOptions, "dns" | "kubeProxy"> {
  cluster: ClusterSettings;
}

export type Workload = KubeObject<{
  replicas?: number;
  template: { metadata: Tree; spec: { containers: Container[] } };
}>;

export const SERVICES = [
  { role: "kube-proxy", object: "DaemonSet/kube-proxy", app: "kube-proxy" },
  { role: "coredns", object: "Deployment/coredns", app: "kube-dns" },
] as const;
export const PROXY_OBJECTS = ["DaemonSet/kube-proxy", "ConfigMap/kube-proxy"];
export type Service = (typeof SERVICES)[number];

/** On an object that kubeadm fills for the most part: what was applied, to compare with. */
export const APPLIED_ANNOTATION = "airlock.io/applied";
/** On a workload: the settings that it was made from, so that a change which failed and was taken back still shows. */
export const SETTINGS_ANNOTATION = "airlock.io/settings";
export const DNS_SERVICE = {
  selector: { "k8s-app": "kube-dns" },
  ports: ["dns", "dns-tcp"].map((name) => ({ name, port: 53, targetPort: 53 })),
};

export function policyFor({ cluster: { images } }: ServiceSettings, role: Service["role"]): Tree {
  return { image: images.targets[role], imagePullPolicy: images.bootPullPolicy };
}

const patchesIn = ({ cluster }: ServiceSettings): unknown[] =>
  cluster.patches.filter(({ target }) => target === "corednsdeployment");
export const isScaledByPatch = (settings: ServiceSettings): boolean =>
  JSON.stringify(patchesIn(settings)).includes("replicas");

export function settingsId(settings: ServiceSettings, role: Service["role"]): string {
  return fingerprint([
    settings.cluster.kubernetesVersion,
    role === "coredns" ? patchesIn(settings) : settings.kubeProxy,
  ]);
}

/** The services that `settings` would run in another way than `before` did. */
export function servicesChangedBy(settings: ServiceSettings, before: ServiceSettings | undefined): Service[] {
  const idOf = (each: ServiceSettings, { role }: Service): string =>
    fingerprint([settingsId(each, role), policyFor(each, role), role === "coredns" && each.dns]);
  return SERVICES.filter((service) => !before || idOf(before, service) !== idOf(settings, service));
}

function diffYaml(text: string | undefined, wanted: Tree): Difference[] {
  return (
    orUndefined(() => diffSettings(flatten(yamlDocuments(text ?? "")[0] ?? {}), flatten(wanted), true)) ?? [
      { setting: "content", found: "not valid YAML", wanted: "as Airlock writes it" },
    ]
  );
}

function diffApplied({ metadata }: KubeObject, diff: (applied: Record<string, string>) => Difference[]): Difference[] {
  return (
    orUndefined(() => diff(JSON.parse(metadata.annotations?.[APPLIED_ANNOTATION] ?? ""))) ?? [
      { setting: `annotation ${APPLIED_ANNOTATION}`, found: MISSING, wanted: "present" },
    ]
  );
}

function diffProxyConfig(found: KubeObject, stated: Tree): Difference[] {
  const within = (key: string, differences: Difference[]): Difference[] =>
    differences.map((each) => ({ ...each, setting: `${key} ${each.setting}` }));
  const all = [
    ...diffApplied(found, (applied) =>
      Object.entries(applied).flatMap(([key, text]) => within(key, diffText("yaml", found.data?.[key] ?? "", text))),
    ),
    ...within("config.conf", diffYaml(found.data?.["config.conf"], stated)),
  ];
  return [...new Map(all.map((each) => [each.setting, each])).values()];
}

/** Each directive with the blocks around it, since CoreDNS minds neither their order nor their spacing. */
function directivesIn(corefile: string): string[] {
  const blocks: string[] = [];
  return corefile.split("\n").flatMap((line) => {
    const words = line
      .replace(/(^|\s)#.*/, "")
      .trim()
      .replace(/\s+/g, " ");
    const head = words.replace(/ ?\{$/, "");
    if (words === "}") blocks.pop();
    const whole = words === "" || words === "}" ? [] : [[...blocks, head].join(" > ")];
    if (head !== words && blocks.length < 16) blocks.push(head.slice(0, 100));
    return whole;
  });
}

function diffCorefile(found: string, wanted: string): Difference[] {
  const [is, should] = [new Set(directivesIn(found)), new Set(directivesIn(wanted))];
  const only = (some: Set<string>, others: Set<string>): string | undefined =>
    [...some].filter((each) => !others.has(each)).join("; ") || undefined;
  return only(is, should) || only(should, is) ? [difference("Corefile", only(is, should), only(should, is))] : [];
}

function diffWorkload(found: Workload, settings: ServiceSettings, role: Service["role"]): Difference[] {
  const { template, replicas } = found.spec;
  const container = template.spec.containers.find(({ name }) => name === role);
  const { command, args } = container ?? {};
  const [id, wanted] = [found.metadata.annotations?.[SETTINGS_ANNOTATION] ?? MISSING, settingsId(settings, role)];
  return [
    ...diffSettings(flatten(container ?? {}), flatten(policyFor(settings, role)), true),
    ...diffApplied(found, (applied) =>
      diffSettings(flatten(JSON.parse(JSON.stringify({ command, args }))), flatten(applied)),
    ),
    ...(id === wanted ? [] : [{ setting: "settings", found: id, wanted }]),
    ...(replicas === 0 && !isScaledByPatch(settings) ? [{ setting: "replicas", found: "0", wanted: "1 or more" }] : []),
  ];
}

export function compareServices(settings: ServiceSettings, objects: ClusterView["objects"]): Finding[] {
  const { cluster, dns, kubeProxy } = settings;
  const diffs: Record<string, (object: KubeObject) => Difference[]> = {
    "ConfigMap/coredns": ({ data }) => diffCorefile(data?.Corefile ?? "", renderCorefile(dns)),
    "ConfigMap/kube-proxy": (found) => diffProxyConfig(found, { clusterCIDR: cluster.network.podCidr, ...kubeProxy }),
    "Service/kube-dns": ({ spec }) => [
      ...diffSettings(
        flatten({ selector: (spec as Tree).selector ?? {} }),
        flatten({ selector: DNS_SERVICE.selector }),
      ),
      ...diffSettings(flatten(spec), flatten({ ports: DNS_SERVICE.ports }), true),
    ],
    "ConfigMap/kubeadm-config": ({ data }) => diffYaml(data?.ClusterConfiguration, clusterConfiguration(cluster)),
  };
  for (const { role, object } of SERVICES) diffs[object] = (found) => diffWorkload(found as Workload, settings, role);
  return SYSTEM_OBJECTS.flatMap((name) => {
    const object = objects.get(name);
    const isUnwanted = cluster.disableKubeProxy && PROXY_OBJECTS.includes(name);
    const [found, wanted] = [object ? "present" : MISSING, isUnwanted ? "absent" : "present"];
    if (isUnwanted && !object) return [];
    const differences = object && !isUnwanted ? (diffs[name]?.(object) ?? []) : [{ setting: "", found, wanted }];
    const owner = SERVICES.find(({ role }) => name.endsWith(`/${role}`));
    return differences.map(
      ({ setting, ...values }): Finding =>
        finding({
          node: cluster.name,
          target: { kind: "systemObject", name, setting },
          ...values,
          disturbs: owner && objects.has(owner.object) && setting !== "replicas" ? "pod restart" : "nothing",
        }),
    );
  });
}
