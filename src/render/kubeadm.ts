import { API_PORT, addressesOf } from "../spec/addresses";
import { fingerprint, type Tree } from "../spec/data";
import { STATIC_PODS } from "../spec/names";
import { parseReference } from "../spec/reference";
import type { Patch } from "../spec/schema";
import {
  type ClusterNode,
  type ClusterSettings,
  isControlPlaneSettings,
  type SharedSettings,
} from "./cluster-settings";
import { apiServerFiles, componentFields, componentPatches } from "./control-plane";
import { linesFile, type TextFile, yamlFile } from "./files";
import { KUBELET_EXTRA_FLAGS } from "./runtime";
import { criSocket } from "./runtimes";

export const KUBEADM_FOLDER = "/etc/airlock/kubeadm";
export const INIT_CONFIG = `${KUBEADM_FOLDER}/init.yaml`;
export const JOIN_CONFIG = `${KUBEADM_FOLDER}/join.yaml`;
export const PATCHES = `${KUBEADM_FOLDER}/patches`;
/** Holds the join token. It lives in memory, and only while the node joins. */
export const DISCOVERY_FILE = "/run/airlock/discovery.conf";
export const CLUSTER_DOMAIN = "cluster.local";

const apiVersion = "kubeadm.k8s.io/v1beta4";

/** kubeadm takes an image as a repository and a tag, and puts the image's own name between them. */
function imageFields(target: string): Tree {
  const { host, path, tag } = parseReference(target);
  return { imageRepository: [host, ...path.split("/").slice(0, -1)].join("/"), imageTag: tag };
}

export function clusterConfiguration(settings: ClusterSettings): Tree {
  const { images, network, components } = settings;
  // Airlock hands out the ranges of the bridge network, so that a node keeps its own when it registers anew.
  const extraArgs = {
    ...(network.cni === "bridge" && { "allocate-node-cidrs": false }),
    ...components.controllerManager.extraArgs,
  };
  const fields = componentFields({ ...components, controllerManager: { ...components.controllerManager, extraArgs } });
  const pods = {
    apiServer: fields["kube-apiserver"],
    controllerManager: fields["kube-controller-manager"],
    scheduler: fields["kube-scheduler"],
  };
  return {
    apiVersion,
    kind: "ClusterConfiguration",
    clusterName: settings.name,
    kubernetesVersion: `v${settings.kubernetesVersion}`,
    // Always set: without it kubeadm refuses a second control plane for ever.
    controlPlaneEndpoint: settings.endpoint,
    imageRepository: images.repository,
    dns: imageFields(images.targets.coredns),
    etcd: { local: { ...imageFields(images.targets.etcd), ...fields.etcd } },
    networking: { dnsDomain: CLUSTER_DOMAIN, podSubnet: network.podCidr, serviceSubnet: network.serviceCidr },
    ...Object.fromEntries(Object.entries(pods).filter(([, each]) => Object.keys(each ?? {}).length > 0)),
  };
}

function nodeFields(node: ClusterNode, settings: SharedSettings): Tree {
  return {
    nodeRegistration: {
      name: node.name,
      criSocket: criSocket(node.runtime),
      // kubeadm's pull brings no login, and Docker keeps none.
      imagePullPolicy:
        node.runtime === "docker" && settings.kubeadmPullPolicy === "Always"
          ? "IfNotPresent"
          : settings.kubeadmPullPolicy,
      taints: node.taints,
      ignorePreflightErrors: settings.ignorePreflightErrors,
      // With no default route the kubelet cannot find its address, and its name must match its certificate.
      kubeletExtraArgs: [
        { name: "hostname-override", value: node.name },
        { name: "node-ip", value: addressesOf(node).join() },
      ],
    },
    patches: { directory: PATCHES },
  };
}

const apiEndpoint = (node: ClusterNode): Tree => ({ advertiseAddress: node.address, bindPort: API_PORT });

export function initDocuments(node: ClusterNode, settings: ClusterSettings): Tree[] {
  return [
    {
      apiVersion,
      kind: "InitConfiguration",
      localAPIEndpoint: apiEndpoint(node),
      // kubeadm insists on a first token. Nothing uses it, so it expires at once.
      bootstrapTokens: [{ ttl: "1s" }],
      ...nodeFields(node, settings),
    },
    clusterConfiguration(settings),
    { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration", cgroupDriver: "systemd" },
  ];
}

function joinDocument(node: ClusterNode, settings: SharedSettings): Tree {
  return {
    apiVersion,
    kind: "JoinConfiguration",
    discovery: { file: { kubeConfigPath: DISCOVERY_FILE } },
    ...(node.role === "control-plane" && { controlPlane: { localAPIEndpoint: apiEndpoint(node) } }),
    ...nodeFields(node, settings),
  };
}

/**
 * In the order that they apply. Kubelet settings are a patch because each node then applies its own copy,
 * whatever the cluster's ConfigMap says at that moment. The image policy comes last, so nothing undoes it.
 */
function patchesOf(settings: SharedSettings): Patch[] {
  const patches = [...settings.patches];
  if (Object.keys(settings.kubelet).length > 0) {
    patches.unshift({ target: "kubeletconfiguration", type: "merge", patch: settings.kubelet });
  }
  if (!isControlPlaneSettings(settings)) return patches;
  const { targets, bootPullPolicy } = settings.images;
  const policy = STATIC_PODS.map((name): Patch => {
    const containers = [{ name, image: targets[name], imagePullPolicy: bootPullPolicy }];
    return { target: name, type: "strategic", patch: { spec: { containers } } };
  });
  return [...componentPatches(settings), ...patches, ...policy];
}

export function patchFiles(settings: SharedSettings, folder: string = PATCHES): TextFile[] {
  const counts = new Map<string, number>();
  return patchesOf(settings).map(({ target, type, patch }) => {
    const index = counts.get(target) ?? 0;
    counts.set(target, index + 1);
    return yamlFile(`${folder}/${target}${String(index).padStart(3, "0")}+${type}.yaml`, [patch], { mode: "600" });
  });
}

export function kubeadmFiles(node: ClusterNode, settings: SharedSettings): TextFile[] {
  const flags = Object.entries(settings.kubeletArgs).map(([name, value]) => `--${name}=${value}`);
  return [
    ...(isControlPlaneSettings(settings)
      ? [yamlFile(INIT_CONFIG, initDocuments(node, settings), { mode: "600" }), ...apiServerFiles(settings)]
      : []),
    yamlFile(JOIN_CONFIG, [joinDocument(node, settings)], { mode: "600" }),
    ...patchFiles(settings),
    ...(flags.length > 0
      ? [{ ...linesFile(KUBELET_EXTRA_FLAGS, [`KUBELET_EXTRA_ARGS="${flags.join(" ")}"`]), format: "flags" as const }]
      : []),
  ];
}

/** What kubeadm generates on a node, in the parts that can be generated anew by themselves. */
export type Part = "kubeletconfiguration" | (typeof STATIC_PODS)[number];

/** Names the settings that each part is generated from. */
export function partIds(settings: SharedSettings): [Part, string][] {
  const parts: Part[] = [...(isControlPlaneSettings(settings) ? STATIC_PODS : []), "kubeletconfiguration"];
  const fields: Record<string, Tree> = {
    ...(isControlPlaneSettings(settings) && componentFields(settings.components)),
    kubeletconfiguration: settings.kubeletArgs,
  };
  return parts.map((part) => {
    const own = Object.keys(fields[part] ?? {}).length > 0 ? [fields[part]] : [];
    return [part, fingerprint([...patchesOf(settings).filter(({ target }) => target === part), ...own])];
  });
}
