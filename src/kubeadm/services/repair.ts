import { Failure, fingerprint, inParallel, isTree, merge, sh, type Tree, traitsOf } from "../../base";
import { type Finding, type Repairing, unheld } from "../../drift";
import { blend } from "../../files/blend";
import { yamlDocuments } from "../../files/formats";
import { yamlText } from "../../files/managed";
import { REPLACED } from "../../files/places";
import { MISSING } from "../../files/settings";
import { type ClusterView, objectsByName } from "../../kube/cluster-view";
import type { Api } from "../../kube/kubectl-api";
import { type Container, type KubeObject, listJson, readyCondition, SYSTEM_OBJECTS } from "../../kube/objects";
import { renderCorefile } from "../../render/corefile";
import { runPhase, uploadConfiguration } from "../commands/phases";
import {
  APPLIED_ANNOTATION,
  DNS_SERVICE,
  isScaledByPatch,
  PROXY_OBJECTS,
  policyFor,
  SERVICES,
  SETTINGS_ANNOTATION,
  type Service,
  type ServiceSettings,
  settingsId,
  type Workload,
} from "./compare";
import { awaitPods, CONFIG_ANNOTATION, type Expectation } from "./pods";

/** The cluster's objects now, and how they differ. */
interface ServiceState {
  objects: ClusterView["objects"];
  findings: Finding[];
  /** Whether the program has changed since the last run. */
  changed: boolean;
  /** The services whose present settings no run has yet seen to work. A run that failed may have applied them. */
  unproven: Service[];
  /** Whether the state has no earlier run. It may have been lost. */
  isTakeover: boolean;
}

const DNS = "Service/kube-dns";
const KUBEADM = "ConfigMap/kubeadm-config";

const nameOf = ({ kind, metadata }: KubeObject): string => `${kind}/${metadata.name}`;
/** The settings of an object that have findings, each with whether it is held. The whole object is the setting "". */
function settingsIn(findings: Finding[], name: string): [setting: string, isHeld: boolean][] {
  return findings.flatMap(({ target, held }) =>
    target.kind === "systemObject" && target.name === name ? [[target.setting ?? "", held !== undefined]] : [],
  );
}

const isDue = (findings: Finding[], name: string, setting?: string): boolean =>
  settingsIn(findings, name).some(([each, isHeld]) => !isHeld && each === (setting ?? each));

const heldIn = (findings: Finding[], name: string): string[] =>
  settingsIn(findings, name).flatMap(([setting, isHeld]) => (isHeld ? setting : []));

export async function readSystemObjects(api: Api): Promise<ClusterView["objects"]> {
  return objectsByName(
    await api.run("read the system objects", ["get", ...SYSTEM_OBJECTS, "--ignore-not-found", "-o", "json"]),
  );
}

async function printedBy(api: Api, { cluster }: ServiceSettings, role: string): Promise<KubeObject[]> {
  // The dry run prints each object behind tabs.
  const isOld = !traitsOf(cluster.kubernetesVersion).printsAddons;
  const phase = ["addon", role, isOld ? "--dry-run" : "--print-manifest"];
  const printed = await runPhase(api, `get kubeadm's manifest for ${role}`, cluster, phase);
  // Later ones mix their notes on patches into the output, and put no line break between `---` and a patched object.
  const text = isOld
    ? printed.replace(/^\[.*$/gm, "---").replace(/^\t/gm, "")
    : printed.replace(/^\[patches\].*$/gm, "").replace(/^---(?=\w)/gm, "---\n");
  return yamlDocuments(text).filter(isTree) as unknown as KubeObject[];
}

const containerOf = (object: KubeObject | undefined, role: string): Container | undefined =>
  (object as Workload | undefined)?.spec.template.spec.containers.find(({ name }) => name === role);

function blendJson<T>(found: unknown, wanted: T, keeps: (setting: string) => boolean): T {
  return JSON.parse(blend("json", JSON.stringify(found), JSON.stringify(wanted), keeps));
}

function keepHeld(workload: Workload, configMap: KubeObject, role: string, { objects, findings }: ServiceState): void {
  const [found, container] = [containerOf(objects.get(nameOf(workload)), role), containerOf(workload, role)];
  const kept = heldIn(findings, nameOf(workload));
  if (kept.includes("replicas")) workload.spec.replicas = 0;
  const isKept = (setting: string): boolean => kept.includes(setting);
  if (found && container) Object.assign(container, blendJson(found, container, isKept));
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
  const container = containerOf(workload, role);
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
  const isEdited = isDue(state.findings, nameOf(configMap));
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
  return objects;
}

async function setAside(api: Api, { objects }: ServiceState): Promise<void> {
  const script = sh`folder=${REPLACED}/$(date +%Y%m%dT%H%M%SZ); mkdir -p "$folder"; cat > "$folder/kube-system.json"`;
  const input = listJson([...objects.values()]);
  await api.connection.run("keep a copy of the system objects", script, { input });
}

async function patch(api: Api, name: string, type: string, change: unknown): Promise<void> {
  const args = ["patch", name, "--type", type, "--patch-file", "/dev/stdin"];
  await api.run(`repair ${name}`, args, JSON.stringify(change));
}

/** Only the fields that are ours, so that limits, tolerations and the like stay. `null` takes a field away. */
function ownFields({ metadata, spec }: Workload, role: string): Tree {
  const { name, image, imagePullPolicy, command = null, args = null } = containerOf({ spec } as Workload, role) ?? {};
  const { replicas, updateStrategy, template } = spec as Workload["spec"] & Tree;
  const pod = { containers: [{ name, image, imagePullPolicy, command, args }] };
  return {
    metadata: { annotations: metadata.annotations },
    spec: {
      replicas,
      updateStrategy,
      template: { metadata: { annotations: template.metadata.annotations }, spec: pod },
    },
  };
}

/** Returns the service's objects if its pods are to be waited for. */
async function repairService(
  api: Api,
  settings: ServiceSettings,
  service: Service,
  state: ServiceState,
): Promise<KubeObject[] | undefined> {
  const { objects, findings } = state;
  const all = await manifestsFor(api, settings, service, state);
  const workload = all.find((each) => nameOf(each) === service.object) as Workload;
  const isChanged = isDue(findings, service.object, "settings");
  const isNew = !objects.has(service.object) || isChanged;
  const isApplied = (object: KubeObject): boolean => {
    const name = nameOf(object);
    if (!SYSTEM_OBJECTS.includes(name)) return isNew;
    if (!objects.has(name)) return isDue(findings, name);
    if (object.kind === "ConfigMap") return isChanged || isDue(findings, name);
    return isNew && object === workload;
  };
  const items = all.filter(isApplied);
  const apply = ["apply", "--server-side", "--force-conflicts", "--field-manager", "airlock", "-f", "-"];
  if (items.length > 0) await api.run(`apply ${service.role}`, apply, listJson(items));
  if (![service.object, `ConfigMap/${service.role}`].some((name) => isDue(findings, name))) return undefined;
  // An apply cannot take back a field that someone else has added.
  if (objects.has(service.object)) await patch(api, service.object, "strategic", ownFields(workload, service.role));
  return workload.spec.replicas !== 0 && (objects.has(service.object) || items.includes(workload)) ? all : undefined;
}

async function repairDnsService(api: Api, found: Tree, held: string[]): Promise<void> {
  const isOurs = (setting: string): boolean => /^selector|^ports\[dns(-tcp)?\]\.(name|port|targetPort)$/.test(setting);
  const ports = DNS_SERVICE.ports.map((port) => ({ ...port, protocol: port.name === "dns" ? "UDP" : "TCP" }));
  const keeps = (setting: string): boolean =>
    held.includes(setting) || !(isOurs(setting) || /^ports\[dns.*protocol$/.test(setting));
  const repaired = blendJson({ selector: found.selector, ports: found.ports }, { ...DNS_SERVICE, ports }, keeps);
  const operations = Object.entries(repaired).map(([key, value]) => ({ op: "add", path: `/spec/${key}`, value }));
  await patch(api, DNS, "json", operations);
}

/** After a change in the program, kubeadm's text wins, except for held settings. Otherwise only the drift is repaired. */
async function repairKubeadmConfig(api: Api, { cluster }: ServiceSettings, state: ServiceState): Promise<void> {
  const textOf = (object?: KubeObject): string => object?.data?.ClusterConfiguration ?? "";
  const [found, held] = [textOf(state.objects.get(KUBEADM)), heldIn(state.findings, KUBEADM)];
  await uploadConfiguration(api, cluster);
  if (!found || isDue(state.findings, KUBEADM, "content") || (state.changed && held.length === 0)) return;
  const keeps = (setting: string): boolean =>
    state.changed ? held.includes(setting) : !isDue(state.findings, KUBEADM, setting);
  await patch(api, KUBEADM, "merge", {
    data: { ClusterConfiguration: blend("yaml", found, textOf(await api.get(KUBEADM)), keeps) },
  });
}

/** Touches only the objects that have something to repair. */
export async function repairServices(
  api: Api,
  settings: ServiceSettings,
  state: ServiceState,
  progress: Repairing,
): Promise<void> {
  const { objects, findings } = state;
  if (unheld(findings).some(({ found }) => found !== MISSING)) await setAside(api, state);
  if (isDue(findings, KUBEADM)) await repairKubeadmConfig(api, settings, state);
  if (isDue(findings, DNS) && objects.has(DNS))
    await repairDnsService(api, objects.get(DNS)?.spec as Tree, heldIn(findings, DNS));
  const changed: [KubeObject[], Service, Expectation][] = [];
  const { disableKubeProxy } = settings.cluster;
  const unwanted = disableKubeProxy ? PROXY_OBJECTS.filter((name) => isDue(findings, name)) : [];
  if (unwanted.length > 0) await api.run("remove kube-proxy", ["delete", ...unwanted, "--ignore-not-found"]);
  for (const service of SERVICES.filter(({ role }) => role !== "kube-proxy" || !disableKubeProxy)) {
    const names = [
      service.object,
      `ConfigMap/${service.role}`,
      ...(objects.has(DNS) ? [] : [`Service/${service.app}`]),
    ];
    if (!names.some((name) => isDue(findings, name))) {
      const workload = objects.get(service.object) as Workload | undefined;
      if (workload && workload.spec.replicas !== 0 && state.unproven.includes(service))
        changed.push([[workload], service, { isTakeover: state.isTakeover }]);
      continue;
    }
    progress.status(`applying ${service.role}`);
    const items = await repairService(api, settings, service, state);
    const everywhere = service.role === "kube-proxy" && !objects.has(service.object);
    if (items) changed.push([items, service, { everywhere }]);
  }
  await inParallel(changed, SERVICES.length, ([items, service, expectation]) =>
    awaitPods(api, items, service, progress, expectation),
  );
}
