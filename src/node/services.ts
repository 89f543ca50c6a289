import type { ClusterSettings } from "../render/cluster-settings";
import { renderCorefile } from "../render/corefile";
import { yamlText } from "../render/files";
import { clusterConfiguration } from "../render/kubeadm";
import { fingerprint, isTree, merge, type Tree } from "../spec/data";
import { Failure } from "../spec/failure";
import type { ClusterOptions } from "../spec/schema";
import { lastLines } from "../ssh/connection";
import type { Api } from "./api";
import { type Finding, MISSING } from "./finding";
import { runPhase, uploadConfiguration } from "./kubeadm";
import {
  type Container,
  isReady,
  type KubeObject,
  type NodeObject,
  type Pod,
  readyCondition,
  SYSTEM_OBJECTS,
} from "./kubectl";
import { type Progress, waitUntilClear } from "./progress";
import { type Difference, diffSettings, diffText, flatten, yamlDocuments } from "./settings";
import type { ClusterView } from "./survey";

export interface ServiceSettings extends Pick<ClusterOptions, "dns" | "kubeProxy"> {
  cluster: ClusterSettings;
}

type Workload = KubeObject<{ replicas?: number; template: { metadata: Tree; spec: { containers: Container[] } } }>;

const WORKLOADS = [
  { role: "kube-proxy", object: "DaemonSet/kube-proxy", app: "kube-proxy" },
  { role: "coredns", object: "Deployment/coredns", app: "kube-dns" },
] as const;
/** On the pods, so that they restart when their config changes. */
const CONFIG_ANNOTATION = "airlock.io/config";
/** On kube-proxy's ConfigMap, most of which kubeadm fills: the data as it was applied. */
const APPLIED_ANNOTATION = "airlock.io/applied";
const DNS_SERVICE = {
  selector: { "k8s-app": "kube-dns" },
  ports: ["dns", "dns-tcp"].map((name) => ({ name, port: 53, targetPort: 53 })),
};
const START_SECONDS = 240;

function policyFor(
  { cluster: { images } }: ServiceSettings,
  role: "kube-proxy" | "coredns",
): Pick<Container, "image" | "imagePullPolicy"> {
  return { image: images.targets[role], imagePullPolicy: images.bootPullPolicy };
}

function isScaledByPatch({ cluster }: ServiceSettings): boolean {
  return JSON.stringify(cluster.patches.filter(({ target }) => target === "corednsdeployment")).includes("replicas");
}

function diffYaml(text: string | undefined, wanted: Tree): Difference[] {
  try {
    return diffSettings(flatten(yamlDocuments(text ?? "")[0] ?? {}), flatten(wanted), true);
  } catch {
    return [{ setting: "content", found: "not valid YAML", wanted: "as Airlock writes it" }];
  }
}

function diffProxyConfig({ data = {}, metadata }: KubeObject, stated: Tree): Difference[] {
  const within = (key: string, differences: Difference[]): Difference[] =>
    differences.map((each) => ({ ...each, setting: `${key} ${each.setting}` }));
  const fromSpec = within("config.conf", diffYaml(data["config.conf"], stated));
  if (fromSpec.length > 0) return fromSpec;
  try {
    const applied = JSON.parse(metadata.annotations?.[APPLIED_ANNOTATION] ?? "") as Record<string, string>;
    return Object.entries(applied).flatMap(([key, text]) => within(key, diffText("yaml", data[key] ?? "", text)));
  } catch {
    return [{ setting: `annotation ${APPLIED_ANNOTATION}`, found: MISSING, wanted: "present" }];
  }
}

export function compareServices(settings: ServiceSettings, { objects }: ClusterView): Finding[] {
  const { cluster, dns, kubeProxy } = settings;
  const diffs: Record<string, (object: KubeObject) => Difference[]> = {
    "ConfigMap/coredns": ({ data }) => diffText("text", data?.Corefile ?? "", renderCorefile(dns)),
    "ConfigMap/kube-proxy": (found) => diffProxyConfig(found, { clusterCIDR: cluster.network.podCidr, ...kubeProxy }),
    "Service/kube-dns": ({ spec }) => diffSettings(flatten(spec), flatten(DNS_SERVICE), true),
    "ConfigMap/kubeadm-config": ({ data }) => diffYaml(data?.ClusterConfiguration, clusterConfiguration(cluster)),
  };
  for (const { role, object } of WORKLOADS) {
    diffs[object] = (found) => {
      const { template, replicas } = (found as Workload).spec;
      const container = template.spec.containers.find(({ name }) => name === role);
      return [
        ...diffSettings(flatten(container ?? {}), flatten(policyFor(settings, role)), true),
        ...(replicas === 0 && !isScaledByPatch(settings)
          ? [{ setting: "replicas", found: "0", wanted: "1 or more" }]
          : []),
      ];
    };
  }
  return SYSTEM_OBJECTS.flatMap((name) => {
    const object = objects.get(name);
    const differences = object ? (diffs[name]?.(object) ?? []) : [{ setting: "", found: MISSING, wanted: "present" }];
    const disturbs = /kubeadm-config|^Service/.test(name) ? "nothing" : "pod restart";
    return differences.map(
      ({ setting, ...values }): Finding => ({
        node: cluster.name,
        subject: `kube-system ${name} ${setting}`.trim(),
        ...values,
        disturbs,
      }),
    );
  });
}

/** kubeadm's own manifests, which have no place for a pull policy or a Corefile, with those put in. */
async function manifestsFor(
  api: Api,
  settings: ServiceSettings,
  { role, object }: (typeof WORKLOADS)[number],
  restart: boolean,
): Promise<KubeObject[]> {
  const printed = await runPhase(api, `get kubeadm's manifest for ${role}`, settings.cluster, [
    "addon",
    role,
    "--print-manifest",
  ]);
  // kubeadm mixes its notes on patches into the output, and puts no line break between `---` and a patched object.
  const text = printed.replace(/^\[patches\].*$/gm, "").replace(/^---(?=\w)/gm, "---\n");
  const objects = yamlDocuments(text).filter(isTree) as unknown as KubeObject[];
  const configMap = objects.find(({ kind }) => kind === "ConfigMap");
  const data = configMap?.data;
  const workload = objects.find(({ kind }) => object.startsWith(`${kind}/`)) as Workload | undefined;
  const container = workload?.spec.template.spec.containers.find(({ name }) => name === role);
  if (!data || !workload || !container)
    throw new Failure(`${api.connection.name}: kubeadm printed no manifest for ${role}`);

  if (role === "coredns") data.Corefile = renderCorefile(settings.dns);
  else data["config.conf"] = yamlText([merge(yamlDocuments(data["config.conf"] ?? "")[0] as Tree, settings.kubeProxy)]);
  Object.assign(container, policyFor(settings, role));

  const existing = await api.get<Workload>(object);
  const { template } = workload.spec;
  const before = existing?.spec.template.metadata.annotations as Tree | undefined;
  const config = fingerprint(data);
  // Pods may have read a ConfigMap that was edited by hand, so its repair restarts them too.
  const mark =
    !restart && String(before?.[CONFIG_ANNOTATION]).startsWith(config)
      ? before?.[CONFIG_ANNOTATION]
      : `${config}-${Date.now()}`;
  template.metadata = merge(template.metadata, { annotations: { [CONFIG_ANNOTATION]: mark } });
  // The scale is the operator's to change, unless a patch states it.
  if (existing?.spec.replicas && !isScaledByPatch(settings)) workload.spec.replicas = existing.spec.replicas;
  if (role === "kube-proxy") {
    configMap.metadata.annotations = { [APPLIED_ANNOTATION]: JSON.stringify(data) };
    // A pod on a dead node counts as unavailable for ever, and would stop the rollout on all the others.
    const maxUnavailable = 1 + (await api.nodes()).filter((node) => readyCondition(node)?.status === "Unknown").length;
    Object.assign(workload.spec, { updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable } } });
  }
  return objects;
}

/** Waits for one pod of the new kind, since one on a dead node never comes, and fails on one that cannot start. */
async function awaitPods(
  api: Api,
  objects: KubeObject[],
  { role, app }: (typeof WORKLOADS)[number],
  progress: Progress,
): Promise<void> {
  const template = (objects.find((object) => (object as Workload).spec?.template) as Workload).spec.template;
  const mark = (template.metadata.annotations as Tree)[CONFIG_ANNOTATION];
  const wanted = template.spec.containers[0];
  const fail = (reason: string): Failure =>
    new Failure(
      `${role} does not start`,
      reason,
      `correct its settings, then run pulumi up again; \`kubectl -n kube-system describe pods -l k8s-app=${app}\` says more`,
    );
  const obstacle = await waitUntilClear(progress, START_SECONDS, async () => {
    const pods = (await api.list<Pod>(`/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app=${app}`)).filter(
      ({ metadata, spec }) => {
        const { image, imagePullPolicy } = spec.containers[0] ?? {};
        return (
          metadata.annotations?.[CONFIG_ANNOTATION] === mark &&
          image === wanted?.image &&
          imagePullPolicy === wanted?.imagePullPolicy
        );
      },
    );
    for (const { metadata, spec, status } of pods) {
      const { state, restartCount = 0 } = status?.containerStatuses?.[0] ?? {};
      const { reason = "", message } = state?.waiting ?? {};
      if (!/ImagePullBackOff|ErrImageNeverPull/.test(reason) && !(reason === "CrashLoopBackOff" && restartCount > 1))
        continue;
      const { stdout } = await api.attempt(["logs", metadata.name, "--tail", "5"]);
      throw fail(`${spec.nodeName}: ${reason}: ${lastLines(stdout, 5) || message}`);
    }
    if (pods.some(isReady)) return undefined;
    // With no pod network yet, or only tainted nodes, there is nowhere to run until a later step.
    const nowhere =
      pods.length > 0 && pods.every(({ spec }) => !spec.nodeName) && !(await api.nodes()).some(acceptsSystemPods);
    return nowhere ? undefined : `${role} is starting`;
  });
  if (obstacle) throw fail(`no pod was ready after ${START_SECONDS} s`);
}

function acceptsSystemPods(node: NodeObject): boolean {
  const tolerated = /^(node-role\.kubernetes\.io\/control-plane|CriticalAddonsOnly|node\.kubernetes\.io\/not-ready)$/;
  return (
    isReady(node) &&
    (node.spec.taints ?? []).every(({ key, effect }) => effect === "PreferNoSchedule" || tolerated.test(key))
  );
}

export async function applyServices(api: Api, settings: ServiceSettings, progress: Progress): Promise<void> {
  await uploadConfiguration(api, settings.cluster);
  const isEdited = async (name: string): Promise<boolean> => {
    const found = await api.get(name);
    const view = { nodes: [], objects: new Map(found ? [[name, found]] : []) };
    return compareServices(settings, view).some(({ subject }) => subject.includes(name));
  };
  // An apply cannot take back a port that was renumbered. The Service's address is fixed, so it comes back the same.
  if (await isEdited("Service/kube-dns"))
    await api.run("replace kube-dns", ["delete", "service/kube-dns", "--ignore-not-found"]);
  const applied: [KubeObject[], (typeof WORKLOADS)[number]][] = [];
  for (const workload of WORKLOADS) {
    progress.status(`applying ${workload.role}`);
    const items = await manifestsFor(api, settings, workload, await isEdited(`ConfigMap/${workload.role}`));
    const list = JSON.stringify({ apiVersion: "v1", kind: "List", items });
    await api.run(
      `apply ${workload.role}`,
      ["apply", "--server-side", "--force-conflicts", "--field-manager", "airlock", "-f", "-"],
      list,
    );
    applied.push([items, workload]);
  }
  for (const [items, workload] of applied) await awaitPods(api, items, workload, progress);
}
