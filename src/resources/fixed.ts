import type { SharedSettings } from "../render/cluster-settings";
import { fingerprint, isUnknown, type Tree, valueAt } from "../spec/data";
import { Failure } from "../spec/failure";

const FIXED = ["name", "kubernetesVersion", "endpoint", "network.podCidr", "network.serviceCidr", "network.cni"];

/** The settings that a cluster has built in from its init. */
export function fixedIn(settings: SharedSettings): Tree {
  return Object.fromEntries(FIXED.map((key) => [key, valueAt(settings, key.split("."))]));
}

export function refuseFixed(before: Tree, settings: SharedSettings): Failure[] {
  return Object.entries(fixedIn(settings))
    .filter(([key, is]) => is !== undefined && !isUnknown(is) && (before[key] ?? is) !== is)
    .map(
      ([key, is]) =>
        new Failure(
          `${before.name}: ${key} cannot change from ${before[key]} to ${is}`,
          key === "kubernetesVersion"
            ? "this release of Airlock does not upgrade a cluster"
            : "a running cluster has it built in",
          "put it back, or destroy the cluster and build it anew",
        ),
    );
}

/** Secrets that were written with a key cannot be read without it. */
export function refuseLostKey(cluster: string, before: { name: string }[], now: unknown[]): Failure[] {
  const [inUse] = before;
  if (!inUse || now.some((key) => fingerprint(key) === fingerprint(inUse))) return [];
  return [
    new Failure(
      `${cluster}: the encryption key ${inUse.name} cannot change or go`,
      "Secrets are stored with it, and would be lost",
      "keep it in the list, behind a new first key, until every Secret has been written again",
    ),
  ];
}
