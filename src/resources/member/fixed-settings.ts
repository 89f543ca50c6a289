import { type Tree, valueAt } from "../../base/data";
import { Failure } from "../../base/failure";
import { isControlPlaneSettings, type SharedSettings } from "../../render/cluster-settings";

const REASONS: Record<string, string> = {
  name: "the cluster's machines and its backups are stamped with it",
  endpoint: "every kubelet and every kubeconfig has it",
  "network.podCidr": "each node's share of it, and each pod's address, is fixed",
  "network.serviceCidr": "each Service has an address from it, and the API server's certificate holds the first",
  "network.cni": "running pods have their addresses from the other network",
  etcd: "the cluster's data would stay behind",
};
const FIXED = Object.keys(REASONS).filter((key) => key !== "etcd");

/** The settings that cannot change after `kubeadm init`. */
export function fixedIn(settings: SharedSettings): Tree {
  return {
    ...Object.fromEntries(FIXED.map((key) => [key, valueAt(settings, key.split("."))])),
    ...(isControlPlaneSettings(settings) && { etcd: settings.externalEtcd ? "external" : "stacked" }),
  };
}

export function refuseFixed(before: Tree, settings: SharedSettings): Failure[] {
  return Object.entries(fixedIn(settings))
    .filter(([key, is]) => is !== undefined && (before[key] ?? is) !== is)
    .map(
      ([key, is]) =>
        new Failure(
          `${before.name}: ${key} cannot change from ${before[key]} to ${is}`,
          REASONS[key],
          "put it back, or destroy the cluster and create a new one",
        ),
    );
}
