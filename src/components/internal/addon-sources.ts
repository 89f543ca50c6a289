import { renderInOrder } from "../../addons/order";
import type { Rendered } from "../../addons/render";
import { Failure, fingerprint, hasUnknown, isUnknown, memo, pick } from "../../base";
import { type AddonArtifacts, readAddon } from "../../bundle/addons";
import type { AddonSource } from "../../spec/schema/addon";
import { perRun } from "./per-run";

const rendered = perRun(() => new Map<string, Promise<Rendered>>());

/** Cached per run, so that the image set and the add-on get the same objects. Undefined where a preview knows too little. */
export async function renderOnce(
  given: AddonSource,
  artifacts: AddonArtifacts,
  earlierApis: string[] = [],
): Promise<Rendered | undefined> {
  if (isUnknown(given) || isUnknown(given.values)) return undefined;
  const source = {
    ...pick(given, "name", "manifest", "kustomize", "chart", "fromBundle", "namespace"),
    ...pick(given, "valuesFiles", "apiVersions", "imagesAt", "excludeImages", "podNetwork"),
  };
  const { kubernetesVersion, bundle, lock } = artifacts;
  if (hasUnknown([source, kubernetesVersion])) return undefined;
  const key = fingerprint([source, given.values, kubernetesVersion, bundle, lock, earlierApis]);
  try {
    return await memo(rendered(), key, () => readAddon(given, artifacts, earlierApis));
  } catch (error) {
    // The chart may have failed on the placeholder for a value that is not known yet.
    if (error instanceof Failure && hasUnknown([given.values, lock])) return undefined;
    throw error;
  }
}

export async function renderAll(sources: AddonSource[], artifacts: AddonArtifacts): Promise<(Rendered | undefined)[]> {
  return isUnknown(sources) ? [undefined] : renderInOrder(sources, (each, apis) => renderOnce(each, artifacts, apis));
}
