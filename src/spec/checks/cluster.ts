import { contains, fieldOf, hasUnknown, ifKnown, isUnknown } from "../../base";
import { checkExceptions, checkProfile, checkProfileInPatch } from "../cis";
import { mirrorMachines } from "../mirror-machines";
import { type Placed, type Problem, under } from "../problems";
import {
  type CertificateOptions,
  type ClusterOptions,
  type ClusterSpec,
  clusterSchema,
  type ImagePolicy,
  type Patch,
} from "../schema/cluster";
import { type Parsed, parse } from "../schema/parse";
import { checkAccess, checkAccessVersion } from "./access";
import { checkAddons } from "./addons";
import { checkAdmission, checkFlags } from "./flags";
import { checkMirror } from "./mirror";
import { checkEndpoint, checkNetwork, checkOutside } from "./network";
import { checkClusterOs } from "./os";
import { keysIn, rule } from "./rule";
import { checkNodeRuntimes, checkRuntime } from "./runtime";
import { checkNodeKubelets, checkPoolApproval, OWNED_SETTINGS, refuseOwned } from "./settings";
import { checkEtcdVersion, checkKubernetesVersion } from "./versions";

export function placed<T extends { name: string; address?: string; secondAddress?: string }>(
  key: string,
  nodes: T[],
): Placed[] {
  if (isUnknown(nodes)) return [];
  return nodes.map((node, index) => ({
    path: [key, index],
    name: fieldOf(node, "name"),
    address: fieldOf(node, "address"),
    secondAddress: fieldOf(node, "secondAddress"),
  }));
}

export function checkDistinct(nodes: Placed[]): Problem[] {
  return (["name", "address", "secondAddress"] as const).flatMap((key) => {
    const seen = new Set<string>();
    return nodes.flatMap((node) => {
      const value = node[key];
      if (value === undefined) return [];
      const problems = rule(
        [...node.path, key],
        value,
        () => seen.has(value) && `another node has the ${key} ${value}`,
      );
      seen.add(value);
      return problems;
    });
  });
}

export function checkImages(images: ImagePolicy, hasMirror: boolean, kubernetesVersion: string): Problem[] {
  const pullPolicy = fieldOf(images, "pullPolicy");
  const atBoot = fieldOf(images, "alwaysPullAtBoot");
  const etcd = fieldOf(fieldOf(images, "overrides"), "etcd");
  return [
    ...checkEtcdVersion(etcd && fieldOf(etcd, "tag"), kubernetesVersion),
    ...rule(
      ["pullPolicy"],
      pullPolicy,
      () => pullPolicy === "Always" && !hasMirror && "Always needs a mirror to pull from",
    ),
    ...rule(["fromDocker"], [pullPolicy, fieldOf(fieldOf(images, "fromDocker"), "length")], () => {
      const canPull = hasMirror && pullPolicy !== "Never";
      return (
        images.fromDocker.length > 0 &&
        !canPull &&
        "needs a mirror that nodes may pull from; or save the image, and list it under extra"
      );
    }),
    ...rule(
      ["alwaysPullAtBoot"],
      [pullPolicy, atBoot],
      () => atBoot && pullPolicy !== "Always" && "can be used only with pullPolicy: Always",
    ),
  ];
}

export function checkCertificates(options: CertificateOptions, usualDays: number): Problem[] {
  return rule(["certificates", "renewWithinDays"], options, () => {
    const { days = usualDays, renewWithinDays } = options;
    return renewWithinDays >= days && `must be less than the ${days} days that a certificate lasts`;
  });
}

const IMAGE_KEYS = ["image", "imagePullPolicy"];

function checkPatch({ target, type, patch }: Patch): Problem[] {
  if (Array.isArray(patch) !== (type === "json")) {
    return [{ path: ["patch"], message: "a patch of type json is a list, and any other is a map" }];
  }
  const setsImage = (key: string, value: unknown): boolean =>
    IMAGE_KEYS.some(
      (name) => key === name || (key === "path" && typeof value === "string" && value.endsWith(`/${name}`)),
    );
  const message = "a patch cannot set an image or a pull policy; use images.overrides or images.pullPolicy";
  const isOwned = (key: string, value: unknown): boolean =>
    target === "kubeletconfiguration" &&
    OWNED_SETTINGS.kubelet.slice(2).some((name) => key === name || value === `/${name}`);
  return keysIn(patch, ["patch"]).flatMap(([path, key, value]) =>
    rule(path, [], () => (setsImage(key, value) && message) || (isOwned(key, value) && "Airlock sets this; remove it")),
  );
}

export function checkClusterOptions(options: ClusterOptions, controlPlanes: number, nodes: Placed[]): Problem[] {
  const { dns, patches } = options;
  return [
    ...checkEndpoint(options, controlPlanes, nodes),
    ...checkCertificates(options.certificates, 365),
    ...checkNetwork(options.network, nodes),
    ...checkFlags(options),
    ...checkAccess(options),
    ...checkProfile(options),
    ...checkExceptions(options),
    ...checkPoolApproval(options),
    ...rule(["etcd", "defragment"], [], () => {
      return options.externalEtcd && fieldOf(options.etcd, "defragment") && "an external etcd is yours to defragment";
    }),
    ...rule(["firewall", "ports"], options.firewall, () => {
      const { open, ports = [] } = options.firewall ?? {};
      return !open && ports.length > 0 && "can be used only with open: true";
    }),
    ...rule(
      ["disableKubeProxy"],
      [options.disableKubeProxy, fieldOf(options.network, "cni")],
      () =>
        options.disableKubeProxy &&
        options.network.cni === "bridge" &&
        "the bridge network needs kube-proxy for Services; set network.cni: none, and add a pod network that replaces it",
    ),
    ...rule(["dns", "upstreams"], dns, () => {
      if (dns.corefile && dns.upstreams.length > 0)
        return "has no effect when corefile is set; put a forward line there";
      return (
        dns.upstreams.some((ip) => contains("127.0.0.0/8,::1/128", ip)) &&
        "in CoreDNS's pod a loopback address is CoreDNS itself"
      );
    }),
    ...(["kubelet", "kubeProxy"] as const).flatMap((key) => refuseOwned(key, options[key])),
    ...(isUnknown(patches) ? [] : patches).flatMap((patch, index) =>
      hasUnknown(patch)
        ? []
        : under(["patches", index], [...checkPatch(patch), ...checkProfileInPatch(options, patch)]),
    ),
  ];
}

export function checkCluster(spec: ClusterSpec): Problem[] {
  const controlPlanes = placed("controlPlanes", spec.controlPlanes);
  const nodes = [...controlPlanes, ...placed("workers", spec.workers)];
  const mirror = mirrorMachines(spec.mirror).map(({ path, machine }) => ({
    path: ["mirror", ...path],
    address: fieldOf(machine, "address"),
  }));
  return [
    ...checkKubernetesVersion(spec.kubernetesVersion),
    ...(spec.mirror ? under(["mirror"], checkMirror(spec.mirror, spec.ssh)) : []),
    ...under(["images"], checkImages(spec.images, spec.mirror !== undefined, spec.kubernetesVersion)),
    ...rule(["carry", "images"], [spec.carry, spec.mirror], () => {
      return !spec.carry.images && !spec.mirror?.url && "a bundle with no images needs a mirror.url that has them";
    }),
    ...under(["runtime"], checkRuntime(spec.runtime, spec.kubernetesVersion)),
    ...(["controlPlanes", "workers"] as const).flatMap((key) =>
      checkNodeRuntimes(key, spec[key], spec.kubernetesVersion),
    ),
    ...(["controlPlanes", "workers"] as const).flatMap((key) => checkNodeKubelets(key, spec[key], spec)),
    ...checkAdmission(
      spec,
      ifKnown(fieldOf(spec.images, "alwaysPullAtBoot"), () => spec.images.alwaysPullAtBoot && "Always"),
    ),
    ...checkClusterOptions(spec, controlPlanes.length, nodes),
    ...under(["network"], checkOutside(spec.network, mirror)),
    ...rule(["backups", "copyTo", "address"], [spec.backups, controlPlanes], () => {
      const [only, ...others] = controlPlanes;
      const isOwn = others.length === 0 && only?.address && only.address === spec.backups?.copyTo?.address;
      return isOwn && "is the only control plane's own address, so the copy would be lost with the backup";
    }),
    ...checkDistinct(nodes),
    ...checkClusterOs(spec),
    ...checkAccessVersion(spec, spec.kubernetesVersion),
    ...checkAddons(spec.addons),
  ];
}

/** Every problem of a cluster's spec: in single fields, and across them. */
export function parseCluster(input: unknown): Parsed<ClusterSpec> {
  const { value, problems } = parse(clusterSchema, input);
  return { value, problems: isUnknown(value) ? problems : [...problems, ...checkCluster(value)] };
}
