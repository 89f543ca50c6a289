import { inParallel } from "../oci/retry";
import { renderCorefile } from "../render/corefile";
import { yamlText } from "../render/files";
import { sh } from "../render/shell";
import { fingerprint, isTree, merge, type Tree } from "../spec/data";
import { Failure } from "../spec/failure";
import type { Api } from "./api";
import { blend } from "./blend";
import type { Finding } from "./finding";
import { yamlDocuments } from "./formats";
import { due, type Repairing } from "./judgement";
import { runPhase, uploadConfiguration } from "./kubeadm";
import { type KubeObject, readyCondition, SYSTEM_OBJECTS } from "./kubectl";
import { REPLACED } from "./places";
import { awaitPods, CONFIG_ANNOTATION } from "./service-pods";
import {
  APPLIED_ANNOTATION,
  isScaledByPatch,
  policyFor,
  SERVICES,
  SETTINGS_ANNOTATION,
  type Service,
  type ServiceSettings,
  settingsId,
  type Workload,
} from "./services";
import { type ClusterView, objectsByName } from "./survey";

/** The cluster's objects now, and how they differ. */
export interface ServiceState {
  objects: ClusterView["objects"];
  findings: Finding[];
}

const nameOf = ({ kind, metadata }: KubeObject): string => `${kind}/${metadata.name}`;
const about = (findings: Finding[], name: string): Finding[] =>
  findings.filter(({ subject }) => `${subject} `.startsWith(`kube-system ${name} `));

function heldIn(findings: Finding[], name: string): string[] {
  return about(findings, name).flatMap(({ held, subject }) =>
    held ? subject.slice(`kube-system ${name} `.length) : [],
  );
}

export async function readSystemObjects(api: Api): Promise<ClusterView["objects"]> {
  return objectsByName(
    await api.run("read the system objects", ["get", ...SYSTEM_OBJECTS, "--ignore-not-found", "-o", "json"]),
  );
}

async function printedBy(api: Api, { cluster }: ServiceSettings, role: string): Promise<KubeObject[]> {
  // kubeadm 1.31 refuses --print-manifest beside a config, and its dry run prints each object behind tabs.
  const isOld = cluster.kubernetesVersion.startsWith("1.31.");
  const phase = ["addon", role, isOld ? "--dry-run" : "--print-manifest"];
  const printed = await runPhase(api, `get kubeadm's manifest for ${role}`, cluster, phase);
  // Later ones mix their notes on patches into the output, and put no line break between `---` and a patched object.
  const text = isOld
    ? printed.replace(/^\[.*$/gm, "---").replace(/^\t/gm, "")
    : printed.replace(/^\[patches\].*$/gm, "").replace(/^---(?=\w)/gm, "---\n");
  return yamlDocuments(text).filter(isTree) as unknown as KubeObject[];
}

function keepHeld(workload: Workload, configMap: KubeObject, role: string, { objects, findings }: ServiceState): void {
  const containerOf = (object?: KubeObject): Tree =>
    ((object as Workload | undefined)?.spec.template.spec.containers.find(({ name }) => name === role) ?? {}) as Tree;
  const found = objects.get(nameOf(workload)) as Workload | undefined;
  for (const key of heldIn(findings, nameOf(workload)).map((setting) => /^\w*/.exec(setting)?.[0] ?? "")) {
    if (key === "replicas") workload.spec.replicas = 0;
    else if (/^(image|imagePullPolicy|command|args)$/.test(key)) containerOf(workload)[key] = containerOf(found)[key];
  }
  const { data = {} } = configMap;
  const held = heldIn(findings, nameOf(configMap));
  for (const [key, text] of Object.entries(objects.get(nameOf(configMap))?.data ?? {})) {
    if (held.includes(key) || held.includes(`${key} content`)) data[key] = text;
    else if (held.some((setting) => setting.startsWith(`${key} `)))
      data[key] = blend("yaml", text, data[key] ?? "", (setting) => held.includes(`${key} ${setting}`));
  }
}

/** kubeadm's own manifests, which have no place for a pull policy or a Corefile, with those put in. */
async function manifestsFor(
  api: Api,
  settings: ServiceSettings,
  { role, object }: Service,
  state: ServiceState,
): Promise<KubeObject[]> {
  const objects = await printedBy(api, settings, role);
  const configMap = objects.find(({ kind }) => kind === "ConfigMap");
  const data = configMap?.data;
  const workload = objects.find((each) => nameOf(each) === object) as Workload | undefined;
  const container = workload?.spec.template.spec.containers.find(({ name }) => name === role);
  if (!data || !workload || !container)
    throw new Failure(`${api.connection.name}: kubeadm printed no manifest for ${role}`);

  if (role === "coredns") data.Corefile = renderCorefile(settings.dns);
  else data["config.conf"] = yamlText([merge(yamlDocuments(data["config.conf"] ?? "")[0] as Tree, settings.kubeProxy)]);
  Object.assign(container, policyFor(settings, role));
  const applied = JSON.stringify({ command: container.command, args: container.args });
  const own = { [APPLIED_ANNOTATION]: applied, [SETTINGS_ANNOTATION]: settingsId(settings, role) };
  workload.metadata.annotations = { ...workload.metadata.annotations, ...own };

  const existing = state.objects.get(object) as Workload | undefined;
  const { template } = workload.spec;
  const before = (existing?.spec.template.metadata.annotations as Tree | undefined)?.[CONFIG_ANNOTATION];
  const config = fingerprint(data);
  // Pods may have read a ConfigMap that was edited by hand, so its repair restarts them too.
  const isEdited = due(about(state.findings, nameOf(configMap))).length > 0;
  const mark = !isEdited && String(before).startsWith(config) ? before : `${config}-${Date.now()}`;
  template.metadata = merge(template.metadata, { annotations: { [CONFIG_ANNOTATION]: mark } });
  // The scale is the operator's to change, unless a patch states it.
  if (existing?.spec.replicas && !isScaledByPatch(settings)) workload.spec.replicas = existing.spec.replicas;
  if (role === "kube-proxy") {
    configMap.metadata.annotations = { [APPLIED_ANNOTATION]: JSON.stringify(data) };
    // A pod on a dead node counts as unavailable for ever, and would stop the rollout on all the others.
    const maxUnavailable = 1 + (await api.nodes()).filter((node) => readyCondition(node)?.status === "Unknown").length;
    Object.assign(workload.spec, { updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable } } });
  }
  keepHeld(workload, configMap, role, state);
  return objects.filter((each) => each.kind !== "Service" || heldIn(state.findings, nameOf(each)).length === 0);
}

async function setAside(api: Api, { objects, findings }: ServiceState): Promise<void> {
  const items = [...objects].filter(([name]) => due(about(findings, name)).length > 0).map(([, object]) => object);
  if (items.length === 0) return;
  const script = sh`folder=${REPLACED}/$(date +%Y%m%dT%H%M%SZ); mkdir -p "$folder"; cat > "$folder/kube-system.json"`;
  await api.connection.run("keep a copy of the system objects", script, {
    input: JSON.stringify({ apiVersion: "v1", kind: "List", items }),
  });
}

/** Applies only the services that have something to mend. */
export async function repairServices(
  api: Api,
  settings: ServiceSettings,
  state: ServiceState,
  progress: Repairing,
): Promise<void> {
  const isDue = (name: string): boolean => due(about(state.findings, name)).length > 0;
  await setAside(api, state);
  if (isDue("ConfigMap/kubeadm-config")) await uploadConfiguration(api, settings.cluster);
  // An apply cannot take back a port that was renumbered. The Service's address is fixed, so it comes back the same.
  if (isDue("Service/kube-dns") && heldIn(state.findings, "Service/kube-dns").length === 0)
    await api.run("replace kube-dns", ["delete", "service/kube-dns", "--ignore-not-found"]);
  const applied: [KubeObject[], Service][] = [];
  for (const service of SERVICES) {
    const { role, object, app } = service;
    if (![object, `ConfigMap/${role}`, `Service/${app}`].some(isDue)) continue;
    progress.status(`applying ${role}`);
    const isKeptAway = (each: KubeObject): boolean => heldIn(state.findings, nameOf(each)).includes("");
    const items = (await manifestsFor(api, settings, service, state)).filter((each) => !isKeptAway(each));
    const apply = ["apply", "--server-side", "--force-conflicts", "--field-manager", "airlock", "-f", "-"];
    await api.run(`apply ${role}`, apply, JSON.stringify({ apiVersion: "v1", kind: "List", items }));
    if (items.some((each) => nameOf(each) === object && (each as Workload).spec.replicas !== 0))
      applied.push([items, service]);
  }
  await inParallel(applied, SERVICES.length, ([items, service]) => awaitPods(api, items, service, progress));
}
