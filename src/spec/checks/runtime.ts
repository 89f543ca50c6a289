import { fieldOf, isUnknown } from "../../base/unknown";
import { type Path, type Problem, under } from "../problems";
import type { RuntimeKind, RuntimeSpec } from "../schema/cluster";
import { keysIn, rule } from "./rule";
import { checkRuntimeVersion } from "./versions";

const PAUSE = "the image policy sets the pause image; use images.overrides.pause";
const MIRROR = "Airlock points the runtime at the mirror; use mirror";
const DRIVER = "Airlock keeps the runtime and the kubelet on the systemd cgroup driver";

const OWNED: Record<RuntimeKind, Record<string, string>> = {
  containerd: { sandbox_image: PAUSE, pinned_images: PAUSE, registry: MIRROR, SystemdCgroup: DRIVER },
  "cri-o": {
    pause_image: PAUSE,
    global_auth_file: MIRROR,
    pause_image_auth_file: MIRROR,
    cgroup_manager: DRIVER,
    listen: "the kubelet expects the usual socket",
  },
  docker: {
    "registry-mirrors":
      "Docker's mirrors cover Docker Hub alone, and no Kubernetes image; use mirror, and list each workload's image in images.extra",
  },
};

const VERSIONS: Record<RuntimeKind, [RegExp, string]> = {
  containerd: [/^(1\.[67]|2\.\d+)\./, "must be containerd 1.6, 1.7 or 2.x"],
  "cri-o": [/^1\.(3[1-9]|[4-9]\d)\./, "must be CRI-O 1.31 or later, of the same minor as Kubernetes"],
  docker: [/^[2-9]\d\./, "must be Docker 20.10 or later; cri-dockerd's goes under criDockerdVersion"],
};

function refusal(kind: RuntimeKind, path: Path, key: string, value: unknown): string | undefined {
  if (value === null) return "needs a value";
  if (kind === "docker" && /^native\.cgroupdriver=/.test(String(value)) && typeof value === "string") return DRIVER;
  if (kind === "containerd" && path.length === 2 && key === "version")
    return "the config version follows from runtime.version";
  if (key === "SystemdCgroup" && !path.includes("runc")) return undefined;
  return Object.hasOwn(OWNED[kind], key) ? OWNED[kind][key] : undefined;
}

export function checkRuntime(runtime: RuntimeSpec, kubernetesVersion: string): Problem[] {
  const [kind, version] = [fieldOf(runtime, "kind"), fieldOf(runtime, "version")];
  const unknown = rule(
    ["version"],
    [kind, version],
    () => version && !VERSIONS[kind][0].test(version) && VERSIONS[kind][1],
  );
  return [
    ...(unknown.length > 0 ? unknown : checkRuntimeVersion(runtime, kubernetesVersion)),
    ...keysIn(fieldOf(runtime, "settings"), ["settings"]).flatMap(([path, key, value]) =>
      rule(path, kind, () => refusal(kind, path, key, value)),
    ),
  ];
}

export function checkNodeRuntimes(
  key: string,
  nodes: { runtime?: RuntimeSpec }[],
  kubernetesVersion: string,
): Problem[] {
  return (isUnknown(nodes) ? [] : nodes).flatMap(({ runtime }, index) =>
    runtime ? under([key, index, "runtime"], checkRuntime(runtime, kubernetesVersion)) : [],
  );
}
