import { API_PORT, endpointOf, type Failure, hostPort, orUndefined, refusing, valueAt, versionIn } from "../../base";
import { yamlDocuments } from "../../files/formats";
import { ETCD_DATA, KUBELET_CONFIG, PKI } from "../../files/places";
import { flagsOf, manifestPath, mountsOf, nodeNameOn } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import type { ClusterView } from "../../kube/cluster-view";
import {
  type ClusterNode,
  type ClusterSettings,
  isControlPlaneSettings,
  type SharedSettings,
} from "../../render/cluster-settings";
import { CLUSTER_DOMAIN } from "../../render/kubeadm";
import { ENCRYPTION_FLAG, hasOwnEncryption } from "../encryption-keys";

// A cluster that someone has built with plain kubeadm, and what stands in the way of adopting it.

export function storedConfiguration({ objects }: ClusterView): unknown {
  return orUndefined(() => yamlDocuments(objects.get("ConfigMap/kubeadm-config")?.data?.ClusterConfiguration ?? "")[0]);
}

type Mismatch = [what: string, found: unknown, wanted: unknown, fix?: string];

function refuseMismatches(who: string, all: Mismatch[]): Failure[] {
  return all
    .filter(([, found, wanted]) => found !== undefined && found !== wanted)
    .flatMap(([what, found, wanted, fix = `set it to ${found}`]) =>
      refusing(
        `${who}: cannot be adopted, as it differs from the spec`,
        `${what} is ${found}, and the spec says ${wanted}`,
        fix,
      ),
    );
}

export function refuseUnmanagedNode(node: ClusterNode, settings: SharedSettings, survey: Survey): Failure[] {
  const flags = flagsOf(survey, "kube-apiserver");
  const role = survey.files.has(manifestPath("kube-apiserver")) ? "control-plane" : "worker";
  const move = "move it there first";
  const [mounts, etcdMounts] = [mountsOf(survey, "kube-apiserver"), mountsOf(survey, "etcd")];
  const stated = isControlPlaneSettings(settings) ? settings.components : undefined;
  // With another value for one of these, the cluster would look empty, or turn away every token.
  const vital = (part: "apiServer" | "etcd", flag: string, usual: string): Mismatch => {
    const found = (part === "etcd" ? flagsOf(survey, part) : flags).get(flag);
    return [`its --${flag}`, found, String(stated?.[part].extraArgs[flag] ?? usual), `put it into ${part}.extraArgs`];
  };
  const driver = /^cgroupDriver: *"?(\w+)/m.exec(survey.files.get(KUBELET_CONFIG)?.text ?? "")?.[1];
  const keepsEncryption = !stated || hasOwnEncryption(stated.apiServer, settings.patches);
  return [
    ...refuseMismatches(node.name, [
      ["its name", nodeNameOn(survey), node.name],
      ["its role", role, node.role, `list it as a ${role}`],
      ["its address", flags.get("advertise-address"), node.address],
      ["its API server's port", flags.get("secure-port"), String(API_PORT), move],
      ["its CA file", flags.get("client-ca-file"), `${PKI}/ca.crt`, move],
      ["its etcd's folder", flagsOf(survey, "etcd").get("data-dir"), ETCD_DATA, move],
      ["the host's folder for etcd", etcdMounts.get(ETCD_DATA), ETCD_DATA, move],
      ["the host's folder for etcd's keys", etcdMounts.get(`${PKI}/etcd`), `${PKI}/etcd`, move],
      ["the host's folder for its keys", mounts.get(PKI), PKI, move],
      ["its cgroup driver", driver, "systemd", "drain it, and move its kubelet and its runtime to systemd first"],
      vital("etcd", "wal-dir", "nothing"),
      vital("apiServer", "etcd-prefix", "/registry"),
      vital("apiServer", "service-account-issuer", `https://kubernetes.default.svc.${CLUSTER_DOMAIN}`),
    ]),
    ...(flags.has(ENCRYPTION_FLAG) && !keepsEncryption
      ? refusing(
          `${node.name}: cannot be adopted, as its Secrets could no longer be decrypted`,
          `its API server encrypts with ${flags.get(ENCRYPTION_FLAG)}`,
          "keep that flag and its volume with a patch for kube-apiserver, or decrypt the Secrets first",
        )
      : []),
  ];
}

/** `first` is a control plane's address, which is the endpoint of a cluster that was given none. */
export function refuseUnmanagedCluster(
  settings: ClusterSettings,
  first: string,
  view: ClusterView | undefined,
): Failure[] {
  const { name, network } = settings;
  const stored = view && storedConfiguration(view);
  if (!stored)
    return refusing(
      `${name}: cannot be adopted, as its configuration cannot be read`,
      "kubectl cannot read kube-system/kubeadm-config on any control plane",
      "check that an API server runs, and that a control plane has kubectl and a valid admin.conf",
    );
  const at = (path: string): string | undefined => valueAt(stored, path.split(".")) as string | undefined;
  const kindOf = (external: unknown): string => (external ? "external" : "stacked");
  const [endpoint, gates] = [at("controlPlaneEndpoint"), Object.keys(at("featureGates") ?? {}).join(", ")];
  return refuseMismatches(name, [
    [
      "kubernetesVersion",
      versionIn(at("kubernetesVersion")),
      settings.kubernetesVersion,
      "adopt it at its own version, and upgrade it afterwards",
    ],
    ["endpoint", endpoint ? endpointOf(endpoint, first) : hostPort(first, API_PORT), settings.endpoint],
    ["network.podCidr", at("networking.podSubnet"), network.podCidr],
    ["network.serviceCidr", at("networking.serviceSubnet"), network.serviceCidr],
    ["its pod network", "its own", network.cni === "none" ? "its own" : network.cni, "set network.cni: none"],
    ["its domain", at("networking.dnsDomain"), CLUSTER_DOMAIN, "Airlock supports no other"],
    ["its etcd", kindOf(at("etcd.external")), kindOf(settings.externalEtcd), "correct externalEtcd"],
    ["its list of kubeadm feature gates", gates || undefined, "none", "take them out of kubeadm-config first"],
  ]);
}
