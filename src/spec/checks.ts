import { contains, NODE_PREFIX, nodeRangeCount, overlap, prefixOf } from "./addresses";
import { fieldOf, hasUnknown, ifKnown, isTree, isUnknown, valueAt } from "./data";
import { checkAdmission, checkFlags } from "./flag-checks";
import { OLDEST_MINOR } from "./names";
import { type Parsed, parse } from "./parse";
import { formatPath, type Path, type Problem, under } from "./problems";
import { isRegistryHost } from "./reference";
import {
  type ClusterOptions,
  type ClusterSpec,
  clusterSchema,
  type ImagePolicy,
  type MirrorSpec,
  type Patch,
  type RuntimeSpec,
} from "./schema";

/** A node, with the place where the user wrote it. */
export interface Placed {
  path: Path;
  name?: string;
  address?: string;
}

/** A rule across fields. It is passed over while one of them is unknown, or is already reported as wrong. */
function rule(path: Path, needs: unknown, broken: () => string | false | undefined): Problem[] {
  const message = !hasUnknown(needs) && broken();
  return message ? [{ path, message }] : [];
}

export function placed<T extends { name: string; address?: string }>(key: string, nodes: T[]): Placed[] {
  if (isUnknown(nodes)) return [];
  return nodes.map((node, index) => ({
    path: [key, index],
    name: fieldOf(node, "name"),
    address: fieldOf(node, "address"),
  }));
}

export function checkKubernetesVersion(version: string): Problem[] {
  return rule(["kubernetesVersion"], version, () => {
    const [major, minor = 0] = version.split(".").map(Number);
    return (major !== 1 || minor < OLDEST_MINOR) && `this release supports 1.${OLDEST_MINOR} and later`;
  });
}

export function checkDistinct(nodes: Placed[]): Problem[] {
  return (["name", "address"] as const).flatMap((key) => {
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

export function checkMirror(mirror: MirrorSpec): Problem[] {
  if (isUnknown(mirror)) return [];
  const { host, url, port, pushPort } = mirror;
  return [
    ...rule([], [], () => !host === !url && "give either host (Airlock runs the registry) or url (an existing one)"),
    ...rule(["url"], url, () => {
      const name = url && new URL(url).host;
      return (
        name &&
        !isRegistryHost(name) &&
        `a runtime reads ${name}/... as an image at Docker Hub; use the registry's full name or its address`
      );
    }),
    ...rule(["pushPort"], [port, pushPort], () => port === pushPort && "must differ from port"),
    ...rule(["proxy"], [], () => mirror.proxy && mirror.via && "give either proxy or via"),
    ...rule(["push"], mirror.readOnly, () => mirror.readOnly && mirror.push && "has no use beside readOnly"),
    ...(["caFile", "pull", "push", "readOnly", "claims"] as const).flatMap((key) =>
      rule(
        [key],
        key === "readOnly" ? mirror.readOnly : [],
        () => host && !url && mirror[key] && "goes with url; for its own mirror Airlock sees to this itself",
      ),
    ),
  ];
}

export function checkImages(images: ImagePolicy, hasMirror: boolean): Problem[] {
  const pullPolicy = fieldOf(images, "pullPolicy");
  const atBoot = fieldOf(images, "alwaysPullAtBoot");
  return [
    ...rule(
      ["pullPolicy"],
      pullPolicy,
      () => pullPolicy === "Always" && !hasMirror && "Always needs a mirror to pull from",
    ),
    ...rule(
      ["alwaysPullAtBoot"],
      [pullPolicy, atBoot],
      () => atBoot && pullPolicy !== "Always" && "goes with pullPolicy: Always",
    ),
  ];
}

const OWNED_RUNTIME_KEYS: Record<string, string> = {
  sandbox_image: "the image policy sets the pause image; use images.overrides.pause",
  pinned_images: "the image policy sets the pause image; use images.overrides.pause",
  registry: "Airlock points the runtime at the mirror; use mirror",
  SystemdCgroup: "Airlock keeps the runtime and the kubelet on the systemd cgroup driver",
};

/** Every key and list item of a tree, with its path. */
function keysIn(value: unknown, path: Path): [Path, string, unknown][] {
  if (!Array.isArray(value) && !isTree(value)) return [];
  return Object.entries(value).flatMap(([key, inner]): [Path, string, unknown][] => {
    const place = [...path, Array.isArray(value) ? Number(key) : key];
    return [[place, key, inner], ...keysIn(inner, place)];
  });
}

export function checkRuntime(runtime: RuntimeSpec): Problem[] {
  const version = fieldOf(runtime, "version");
  const settings = fieldOf(runtime, "settings");
  const refusal = (path: Path, key: string, value: unknown): string | undefined => {
    if (value === null) return "needs a value, since TOML has no null";
    if (path.length === 2 && key === "version") return "the config version follows from runtime.version";
    if (key === "SystemdCgroup" && !path.includes("runc")) return undefined;
    return Object.hasOwn(OWNED_RUNTIME_KEYS, key) ? OWNED_RUNTIME_KEYS[key] : undefined;
  };
  return [
    ...rule(["version"], version, () => !/^(1\.[67]|2\.\d+)\./.test(version) && "must be containerd 1.6, 1.7 or 2.x"),
    ...keysIn(settings, ["settings"]).flatMap(([path, key, value]) => rule(path, [], () => refusal(path, key, value))),
  ];
}

export function checkNodeRuntimes(key: string, nodes: { runtime?: RuntimeSpec }[]): Problem[] {
  return (isUnknown(nodes) ? [] : nodes).flatMap(({ runtime }, index) =>
    runtime ? under([key, index, "runtime"], checkRuntime(runtime)) : [],
  );
}

const IMAGE_KEYS = ["image", "imagePullPolicy"];

function checkPatch({ type, patch }: Patch): Problem[] {
  if (Array.isArray(patch) !== (type === "json")) {
    return [{ path: ["patch"], message: "a patch of type json is a list, and any other is a table" }];
  }
  const setsImage = (key: string, value: unknown): boolean =>
    IMAGE_KEYS.some(
      (name) => key === name || (key === "path" && typeof value === "string" && value.endsWith(`/${name}`)),
    );
  const message = "a patch cannot set an image or a pull policy; use images.overrides or images.pullPolicy";
  return keysIn(patch, ["patch"]).flatMap(([path, key, value]) =>
    rule(path, [], () => setsImage(key, value) && message),
  );
}

const OWNED_SETTINGS = {
  kubelet: ["apiVersion", "kind", "cgroupDriver", "containerRuntimeEndpoint", "staticPodPath", "clusterDomain"],
  kubeProxy: ["apiVersion", "kind", "clusterCIDR", "hostnameOverride"],
};

function checkNetwork(network: ClusterOptions["network"], nodes: Placed[]): Problem[] {
  const podCidr = fieldOf(network, "podCidr");
  const serviceCidr = fieldOf(network, "serviceCidr");
  return [
    ...rule(
      ["serviceCidr"],
      [podCidr, serviceCidr],
      () => overlap(podCidr, serviceCidr) && `overlaps podCidr ${podCidr}`,
    ),
    ...rule(["serviceCidr"], serviceCidr, () => {
      const prefix = prefixOf(serviceCidr);
      return (prefix < 12 || prefix > 28) && "must be from a /12 to a /28, as kubeadm requires";
    }),
    ...rule(["podCidr"], podCidr, () => {
      if (prefixOf(podCidr) < 8) return "must be no larger than a /8";
      return (
        nodeRangeCount(podCidr) < nodes.length && `is too small to give ${nodes.length} node(s) a /${NODE_PREFIX} each`
      );
    }),
    ...checkOutside(network, nodes),
  ];
}

/** Nodes would route to such a machine as if it were a pod or a Service. */
function checkOutside(network: ClusterOptions["network"], machines: Placed[]): Problem[] {
  return (["podCidr", "serviceCidr"] as const).flatMap((key) => {
    const range = fieldOf(network, key);
    return rule([key], range, () => {
      const inside = machines.find(({ address }) => address && !isUnknown(address) && contains(range, address));
      return (
        inside &&
        `${range} holds ${inside.address} (${formatPath(inside.path)}); choose a range that the site does not use`
      );
    });
  });
}

export function checkClusterOptions(options: ClusterOptions, controlPlanes: number, nodes: Placed[]): Problem[] {
  const { endpoint, dns, patches } = options;
  return [
    ...rule(["endpoint"], [], () => controlPlanes > 1 && !endpoint && "is required with more than one control plane"),
    ...under(["network"], checkNetwork(options.network, nodes)),
    ...checkFlags(options),
    ...rule(["dns", "upstreams"], dns, () => {
      if (dns.corefile && dns.upstreams.length > 0) return "has no effect beside corefile; put a forward line there";
      return (
        dns.upstreams.some((ip) => contains("127.0.0.0/8", ip)) &&
        "in CoreDNS's pod a loopback address is CoreDNS itself"
      );
    }),
    ...(["kubelet", "kubeProxy"] as const).flatMap((key) =>
      OWNED_SETTINGS[key].flatMap((owned) =>
        rule([key, owned], [], () => valueAt(options[key], [owned]) !== undefined && "Airlock sets this; remove it"),
      ),
    ),
    ...(isUnknown(patches) ? [] : patches).flatMap((patch, index) =>
      hasUnknown(patch) ? [] : under(["patches", index], checkPatch(patch)),
    ),
  ];
}

export function checkCluster(spec: ClusterSpec): Problem[] {
  const controlPlanes = placed("controlPlanes", spec.controlPlanes);
  const nodes = [...controlPlanes, ...placed("workers", spec.workers)];
  const host = spec.mirror && fieldOf(spec.mirror, "host");
  const mirror = host ? [{ path: ["mirror", "host"], address: fieldOf(host, "address") }] : [];
  return [
    ...checkKubernetesVersion(spec.kubernetesVersion),
    ...(spec.mirror ? under(["mirror"], checkMirror(spec.mirror)) : []),
    ...under(["images"], checkImages(spec.images, spec.mirror !== undefined)),
    ...rule(["carry", "images"], [spec.carry, spec.mirror], () => {
      return !spec.carry.images && !spec.mirror?.url && "a bundle with no images needs a mirror.url that has them";
    }),
    ...under(["runtime"], checkRuntime(spec.runtime)),
    ...(["controlPlanes", "workers"] as const).flatMap((key) => checkNodeRuntimes(key, spec[key])),
    ...checkAdmission(
      spec,
      ifKnown(fieldOf(spec.images, "alwaysPullAtBoot"), () => spec.images.alwaysPullAtBoot && "Always"),
    ),
    ...checkClusterOptions(spec, controlPlanes.length, nodes),
    ...under(["network"], checkOutside(spec.network, mirror)),
    ...checkDistinct(nodes),
  ];
}

/** Every problem of a cluster's spec: in single fields, and across them. */
export function parseCluster(input: unknown): Parsed<ClusterSpec> {
  const { value, problems } = parse(clusterSchema, input);
  return { value, problems: isUnknown(value) ? problems : [...problems, ...checkCluster(value)] };
}
