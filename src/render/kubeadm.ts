import { API_PORT, addressesOf, fingerprint, merge, parseReference, type Tree } from "../base";
import { linesFile, type TextFile, yamlFile } from "../files/managed";
import { KUBELET_EXTRA_FLAGS } from "../files/places";
import { criSocket, RUNTIMES } from "../runtime/drivers";
import { LONGEST_START_SECONDS, type STATIC_PODS } from "../spec/names";
import type { Patch } from "../spec/schema/cluster";
import {
  type ClusterNode,
  type ClusterSettings,
  isControlPlaneSettings,
  type SharedSettings,
  staticPodsOf,
} from "./cluster-settings";
import { apiServerFiles, componentFields, componentPatches, EXTERNAL_ETCD_FILES } from "./control-plane";

export const KUBEADM_FOLDER = "/etc/airlock/kubeadm";
export const INIT_CONFIG = `${KUBEADM_FOLDER}/init.yaml`;
export const JOIN_CONFIG = `${KUBEADM_FOLDER}/join.yaml`;
export const PATCHES = `${KUBEADM_FOLDER}/patches`;
/** Holds the join token. It lives in memory, and only while the node joins. */
export const DISCOVERY_FILE = "/run/airlock/discovery.conf";
export const CLUSTER_DOMAIN = "cluster.local";

const apiVersion = "kubeadm.k8s.io/v1beta4";
const KUBELET_DOCUMENT = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  cgroupDriver: "systemd",
};

/** kubeadm takes an image as a repository and a tag, and puts the image's own name between them. */
function imageFields(target: string): Tree {
  const { host, path, tag } = parseReference(target);
  return { imageRepository: [host, ...path.split("/").slice(0, -1)].join("/"), imageTag: tag };
}

function networkingOf({ network }: SharedSettings): Tree {
  return { dnsDomain: CLUSTER_DOMAIN, podSubnet: network.podCidr, serviceSubnet: network.serviceCidr };
}

/** By static pod, the fields that kubeadm is given. */
export function podFieldsOf({ network, components }: ClusterSettings): Record<string, Tree> {
  // Airlock assigns the bridge network's ranges, so that a node keeps its range when it registers again.
  const extraArgs = {
    ...(network.cni === "bridge" && { "allocate-node-cidrs": false }),
    ...components.controllerManager.extraArgs,
  };
  return componentFields({ ...components, controllerManager: { ...components.controllerManager, extraArgs } });
}

export function clusterConfiguration(settings: ClusterSettings): Tree {
  const { images, externalEtcd, certificateDays } = settings;
  const fields = podFieldsOf(settings);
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
    imageRepository: settings.imageRepository,
    ...(certificateDays && { certificateValidityPeriod: `${certificateDays * 24}h0m0s` }),
    dns: imageFields(images.targets.coredns),
    ...(settings.disableKubeProxy && { proxy: { disabled: true } }),
    etcd: externalEtcd
      ? { external: { endpoints: externalEtcd.endpoints, ...EXTERNAL_ETCD_FILES } }
      : { local: { ...imageFields(images.targets.etcd), ...fields.etcd } },
    networking: networkingOf(settings),
    ...Object.fromEntries(Object.entries(pods).filter(([, each]) => Object.keys(each ?? {}).length > 0)),
  };
}

function nodeFields(node: ClusterNode, settings: SharedSettings): Tree {
  return {
    nodeRegistration: {
      name: node.name,
      criSocket: criSocket(node.runtime),
      // kubeadm's pull brings no login.
      imagePullPolicy:
        !RUNTIMES[node.runtime].images.keepsLogin && settings.kubeadmPullPolicy === "Always"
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
    ...(settings.startTimeout && { timeouts: timeoutsOf(settings.startTimeout) }),
  };
}

function timeoutsOf(seconds: number): Tree {
  const time = `${seconds}s`;
  // The first also sets how long the startup probe of a static pod waits.
  return {
    controlPlaneComponentHealthCheck: time,
    kubeletHealthCheck: time,
    kubernetesAPICall: time,
    etcdAPICall: time,
  };
}

/**
 * For the first start of a control plane, where Airlock itself ends the wait once there is no progress. In recent releases
 * an init calls the API before it waits for it.
 */
export function withLongTimeouts([first = {}, ...rest]: Tree[]): Tree[] {
  const time = `${LONGEST_START_SECONDS}s`;
  const calls = first.kind === "InitConfiguration" && { kubernetesAPICall: time };
  return [merge(first, { timeouts: { controlPlaneComponentHealthCheck: time, ...calls } }), ...rest];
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
    KUBELET_DOCUMENT,
  ];
}

/**
 * For `kubeadm init phase kubelet-start` on a worker, which then writes the kubelet's files as on a control plane: from
 * the spec alone, with no API, and for an older version too. Where kubeadm finds a CA without its key it wants all of
 * a control plane's certificates, so it is sent to look elsewhere.
 */
export function workerKubeletDocuments(node: ClusterNode, settings: SharedSettings, clusterCa: string): Tree[] {
  return [
    { apiVersion, kind: "InitConfiguration", localAPIEndpoint: apiEndpoint(node), ...nodeFields(node, settings) },
    {
      ...{ apiVersion, kind: "ClusterConfiguration", kubernetesVersion: `v${settings.kubernetesVersion}` },
      imageRepository: settings.imageRepository,
      networking: networkingOf(settings),
      certificatesDir: "/run/airlock/no-certificates",
    },
    { ...KUBELET_DOCUMENT, authentication: { x509: { clientCAFile: clusterCa } } },
  ];
}

export function joinDocument(node: ClusterNode, settings: SharedSettings): Tree {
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
  // A pod keeps its sandbox for life, so only a new pod gets the new pause image.
  const metadata = { annotations: { "airlock.io/pause": parseReference(targets.pause).tag } };
  const policy = staticPodsOf(settings).map((name): Patch => {
    const containers = [{ name, image: targets[name], imagePullPolicy: bootPullPolicy }];
    return { target: name, type: "strategic", patch: { metadata, spec: { containers } } };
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

/** The parts of kubeadm's output on a node that can be regenerated separately. */
export type KubeadmPart = "kubeletconfiguration" | (typeof STATIC_PODS)[number];

/** A fingerprint of the settings that each part is generated from. */
export function partIds(settings: SharedSettings): [KubeadmPart, string][] {
  const parts: KubeadmPart[] = [...staticPodsOf(settings), "kubeletconfiguration"];
  const fields: Record<string, Tree> = {
    ...(isControlPlaneSettings(settings) && componentFields(settings.components)),
    kubeletconfiguration: { flags: settings.kubeletArgs, pause: settings.imageRepository },
  };
  return parts.map((part) => {
    const patches = patchesOf(settings).filter(({ target }) => target === part);
    const probe = part !== "kubeletconfiguration" && settings.startTimeout ? [settings.startTimeout] : [];
    return [part, fingerprint([settings.kubernetesVersion, patches, fields[part], ...probe])];
  });
}
