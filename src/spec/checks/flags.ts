import { isTree, valueAt } from "../../base";
import type { Problem } from "../problems";
import type { ClusterOptions } from "../schema/cluster";
import { rule } from "./rule";

const FROM_NODE = "it comes from the node's name and address";

/** The flags that another setting decides, by the path of the map that would hold them. */
const OWNED: [path: string[], flags: Record<string, string>][] = [
  [
    ["kubeletArgs"],
    {
      "pod-infra-container-image": "the image policy sets the pause image; use images.overrides.pause",
      "container-runtime-endpoint": "use runtime",
      "image-service-endpoint": "use runtime",
      "cgroup-driver": "Airlock keeps the runtime and the kubelet on the systemd cgroup driver",
      config: "use kubelet",
      "node-ip": FROM_NODE,
      "hostname-override": FROM_NODE,
    },
  ],
  [
    ["apiServer", "extraArgs"],
    {
      "advertise-address": FROM_NODE,
      "secure-port": "the API server listens on 6443; put another port into endpoint, behind a load balancer",
      "service-cluster-ip-range": "use network.serviceCidr",
      "audit-policy-file": "use apiServer.audit",
      "encryption-provider-config": "use apiServer.encryptionKeys",
    },
  ],
  [
    ["controllerManager", "extraArgs"],
    {
      "cluster-cidr": "use network.podCidr",
      "allocate-node-cidrs": "use network.cni",
      "service-cluster-ip-range": "use network.serviceCidr",
    },
  ],
  [["etcd", "extraArgs"], { name: FROM_NODE, "data-dir": "mount the disk at /var/lib/etcd" }],
];

export function checkFlags(options: ClusterOptions): Problem[] {
  const owned = OWNED.flatMap(([path, flags]) =>
    Object.entries(flags).flatMap(([flag, message]) =>
      valueAt(options, [...path, flag]) === undefined ? [] : { path: [...path, flag], message },
    ),
  );
  const spaced = Object.entries(isTree(options.kubeletArgs) ? options.kubeletArgs : {})
    .filter(([, value]) => /[\s"'\\$`]/.test(String(value)))
    .map(([flag]) => ({
      path: ["kubeletArgs", flag],
      message: "systemd would split or expand this value; use kubelet",
    }));
  return [...owned, ...spaced];
}

/** That admission plugin makes every pod pull, those that a site needs to boot too. */
export function checkAdmission(options: ClusterOptions, bootPullPolicy: unknown): Problem[] {
  const paths = [
    ["apiServer", "extraArgs", "enable-admission-plugins"],
    ["apiServer", "admission", "enable"],
  ];
  const message =
    "AlwaysPullImages overrides the image policy; set images.pullPolicy: Always and images.alwaysPullAtBoot";
  const isEnabled = (path: string[]): boolean => /AlwaysPullImages/.test(String(valueAt(options, path)));
  return paths.flatMap((path) =>
    rule(path, bootPullPolicy, () => bootPullPolicy !== "Always" && isEnabled(path) && message),
  );
}
