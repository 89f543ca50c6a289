import type { Tree } from "../base";
import { type Difference, difference, diffSettings } from "../files/diff";
import { flatten, settingsOf } from "../files/settings";
import { flagsIn, flagsOfContainer } from "../host/survey/static-pods";
import type { Container } from "../kube/objects";
import { isControlPlaneSettings, type SharedSettings } from "../render/cluster-settings";
import { type KubeadmPart, podFieldsOf } from "../render/kubeadm";
import { USUAL_FLAG } from "./usual-settings";

// Compares what kubeadm has generated, and what runs, with the spec. Where a user's patch applies, the
// result cannot be told without kubeadm, and is left to the comparison with the copy.

const patchesFor = (part: KubeadmPart, { patches }: SharedSettings): string =>
  JSON.stringify(patches.filter(({ target }) => target === part));

/** Of a static pod's fields in kubeadm's configuration. */
export function flagsStated({ extraArgs = [] }: Tree = {}): Map<string, string> {
  return new Map((extraArgs as Record<"name" | "value", string>[]).map(({ name, value }) => [name, value]));
}

function diffFlags(names: Iterable<string>, found: Map<string, string>, wanted: Map<string, string>): Difference[] {
  return [...new Set(names)]
    .filter((name) => found.get(name) !== wanted.get(name))
    .map((name) => difference(`--${name}`, found.get(name), wanted.get(name)));
}

/** With `isAsGenerated`, a checksum vouches for the copy, so a flag that the spec does not state is kubeadm's own. */
export function diffStaticPod(
  part: KubeadmPart,
  container: Container | undefined,
  settings: SharedSettings,
  isAsGenerated: boolean,
): Difference[] {
  if (!isControlPlaneSettings(settings) || /command|args/.test(patchesFor(part, settings))) return [];

  const [found, wanted] = [flagsOfContainer(container), flagsStated(podFieldsOf(settings)[part])];
  const isForEtcd = (name: string): boolean =>
    settings.externalEtcd !== undefined && /^etcd-(servers|(ca|cert|key)file)$/.test(name);
  const strays = [...found].flatMap(([name, value]) =>
    USUAL_FLAG.test(`${name}=${value}`) || isForEtcd(name) ? [] : name,
  );
  // kubeadm drops the modes that it does not know.
  const stated = [...wanted.keys()].filter((name) => !isAsGenerated || name !== "authorization-mode");
  return diffFlags([...stated, ...(isAsGenerated ? [] : strays)], found, wanted);
}

export function diffKubelet(config: string, settings: SharedSettings): Difference[] {
  if (patchesFor("kubeletconfiguration", settings) !== "[]") return [];
  // In a merge patch, null takes a setting away.
  const wanted = new Map([...flatten(settings.kubelet)].filter(([, value]) => value !== "null"));
  return wanted.size === 0 ? [] : diffSettings(settingsOf("yaml", config), wanted, true);
}

/** The kubelet fills in `$(NAME)`. */
export function diffCommand(running: string[], container: Container | undefined): Difference[] {
  const [found, wanted] = [flagsIn(running), flagsOfContainer(container)];
  return diffFlags(
    [...wanted.keys(), ...found.keys()].filter((name) => !wanted.get(name)?.includes("$")),
    found,
    wanted,
  );
}
