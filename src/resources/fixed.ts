import { isControlPlaneSettings, type SharedSettings } from "../render/cluster-settings";
import { fingerprint, isUnknown, type Tree, valueAt } from "../spec/data";
import { Failure } from "../spec/failure";
import type { ControlPlaneOptions } from "../spec/schema";

const REASONS: Record<string, string> = {
  name: "the cluster's machines and its backups are stamped with it",
  endpoint: "every kubelet and every kubeconfig has it",
  "network.podCidr": "each node's share of it, and each pod's address, is fixed",
  "network.serviceCidr": "each Service has an address from it, and the API server's certificate holds the first",
  "network.cni": "running pods have their addresses from the other network",
  etcd: "the cluster's data would stay behind",
};
const FIXED = Object.keys(REASONS).filter((key) => key !== "etcd");

/** The settings that a cluster has built in from its init. */
export function fixedIn(settings: SharedSettings): Tree {
  return {
    ...Object.fromEntries(FIXED.map((key) => [key, valueAt(settings, key.split("."))])),
    ...(isControlPlaneSettings(settings) && { etcd: settings.externalEtcd ? "external" : "stacked" }),
  };
}

export function refuseFixed(before: Tree, settings: SharedSettings): Failure[] {
  return Object.entries(fixedIn(settings))
    .filter(([key, is]) => is !== undefined && !isUnknown(is) && (before[key] ?? is) !== is)
    .map(
      ([key, is]) =>
        new Failure(
          `${before.name}: ${key} cannot change from ${before[key]} to ${is}`,
          REASONS[key],
          "put it back, or destroy the cluster and build it anew",
        ),
    );
}

type Keys = Pick<ControlPlaneOptions["apiServer"], "encryptionKeys" | "retiredKeys">;

/** Secrets that were written with a key cannot be read without it. */
export function refuseLostKey(cluster: string, before: Keys, now: Keys, controlPlanes: number): Failure[] {
  const has = (keys: Keys, key: unknown): boolean =>
    keys.encryptionKeys.some((each) => fingerprint(each) === fingerprint(key));
  const lost = before.encryptionKeys.filter(
    (key, index) => !has(now, key) && (index === 0 || !now.retiredKeys.includes(key.name)),
  );
  const [first] = now.encryptionKeys;
  const isEarly = first && controlPlanes > 1 && before.encryptionKeys.length > 0 && !has(before, first);
  return [
    ...lost.map(
      ({ name }) =>
        new Failure(
          `${cluster}: the encryption key ${name} cannot change or go`,
          "Secrets may be stored with it, and would be lost",
          "keep it behind another key until every Secret has been written anew, then name it in apiServer.retiredKeys",
        ),
    ),
    ...(isEarly
      ? [
          new Failure(
            `${cluster}: the encryption key ${first.name} cannot come first yet`,
            "the other API servers could not read what it encrypts",
            "add it last, and move it to the front with the next pulumi up",
          ),
        ]
      : []),
  ];
}
