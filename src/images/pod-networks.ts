import type { PlannedImage } from "./plan";

/** What Airlock knows of the pod networks that people install. */
interface PodNetwork {
  name: string;
  /** Of one of its images. */
  image: RegExp;
  /** Of its file in `/etc/cni/net.d`. */
  config: RegExp;
  /** What must pass between nodes with its usual settings: ports, and the IP protocol `ipip`. */
  needs: string[];
}

export const POD_NETWORKS: PodNetwork[] = [
  {
    name: "Calico",
    image: /\/(calico\/node|tigera\/operator)[:@]/,
    config: /calico|canal/,
    needs: ["179/tcp", "5473/tcp", "4789/udp", "ipip"],
  },
  { name: "Cilium", image: /\/cilium[:@]/, config: /cilium/, needs: ["4240/tcp", "8472/udp"] },
  { name: "Flannel", image: /\/flannel[:@]/, config: /flannel/, needs: ["8472/udp"] },
  { name: "kube-router", image: /\/kube-router[:@]/, config: /kuberouter/, needs: ["179/tcp"] },
];

/** These write to `/etc/cni/net.d` too, but work on top of a pod network. */
const CHAINED = /multus|whereabouts|istio|linkerd|kuma|consul|sriov/;

/** The pod networks in a plan. */
export interface PlannedNetworks {
  /** The add-ons that are one. */
  addons: string[];
  /** The names of those that Airlock knows. */
  known: string[];
}

export function podNetworksIn(plan: Pick<PlannedImage, "source" | "addon" | "boot">[]): PlannedNetworks {
  const known = POD_NETWORKS.filter(({ image }) => plan.some(({ source }) => image.test(source)));
  const has = (name: string, pattern: RegExp): boolean =>
    plan.some(({ source, addon }) => addon === name && pattern.test(source));
  // Calico's operator brings its DaemonSet only once it runs.
  const addons = plan.flatMap(({ source, addon, boot }) =>
    addon && (boot || /\/tigera\/operator[:@]/.test(source)) ? addon : [],
  );
  return {
    addons: [...new Set(addons)].filter((name) => !has(name, CHAINED) || known.some(({ image }) => has(name, image))),
    known: known.map(({ name }) => name),
  };
}

export const needsOf = (known: string[]): string[] => [
  ...new Set(POD_NETWORKS.flatMap(({ name, needs }) => (known.includes(name) ? needs : []))),
];

export function secondNetwork(addon: string): [cause: string, fix: string] {
  return [
    `the add-on ${addon} is a pod network, and so is Airlock's bridge; pods would get the bridge, and no network policy would be enforced`,
    `for a new cluster set network.cni: none; if ${addon} only adds to a pod network, set its podNetwork: false`,
  ];
}
