import type { Rendered } from "../addons/render";
import { type AddonCargo, readAddon } from "../bundle/addons";
import type { AddonSource } from "../spec/addon-schema";
import { fingerprint, hasUnknown, isUnknown } from "../spec/data";
import { Failure } from "../spec/failure";

const rendered = new Map<string, Promise<Rendered>>();

/** Once for a program, since the image set and the add-on must see the same. Undefined where a preview knows too little. */
export async function renderOnce(given: AddonSource, cargo: AddonCargo): Promise<Rendered | undefined> {
  if (isUnknown(given) || isUnknown(given.values)) return undefined;
  const { name, manifest, kustomize, chart, fromBundle, namespace, valuesFiles, apiVersions, imagesAt, podNetwork } =
    given;
  const source = {
    name,
    manifest,
    kustomize,
    chart,
    fromBundle,
    namespace,
    valuesFiles,
    apiVersions,
    imagesAt,
    podNetwork,
  };
  const { kubernetesVersion, bundle, lock } = cargo;
  if (hasUnknown([source, kubernetesVersion])) return undefined;
  const key = fingerprint([source, given.values, kubernetesVersion, bundle, lock]);
  if (!rendered.has(key)) rendered.set(key, readAddon(given, cargo));
  try {
    return await rendered.get(key);
  } catch (error) {
    // The chart may have tripped over the stand-in for a value that is not known yet.
    if (error instanceof Failure && hasUnknown([given.values, lock])) return undefined;
    throw error;
  }
}
