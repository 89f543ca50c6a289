import { type Failure, refusing, type Tree, valueAt } from "../../base";
import { isControlPlaneSettings, type SharedSettings } from "../../render/cluster-settings";

const REASONS: Record<string, string> = {
  name: "the cluster's machines and its backups are stamped with it",
  endpoint: "every kubelet and every kubeconfig has it",
  "network.podCidr": "each node's share of it, and each pod's address, is fixed",
  "network.serviceCidr": "each Service has an address from it, and the API server's certificate holds the first",
  "network.cni": "running pods have their addresses from the other network",
  etcd: "the cluster's data would stay behind",
};
export const FIXED_KEYS = Object.keys(REASONS);

function settingAt(settings: SharedSettings, key: string): unknown {
  if (key !== "etcd") return valueAt(settings, key.split("."));
  return isControlPlaneSettings(settings) ? (settings.externalEtcd ? "external" : "stacked") : undefined;
}

/** The settings that cannot change after `kubeadm init`. */
export const fixedIn = (settings: SharedSettings): Tree =>
  Object.fromEntries(FIXED_KEYS.map((key) => [key, settingAt(settings, key)]));

/** One key at a time, so that an unknown value in a preview does not hide a change to another. */
export function refuseFixed(key: string, before: Tree, settings: SharedSettings): Failure[] {
  const is = settingAt(settings, key);
  if (is === undefined || (before[key] ?? is) === is) return [];
  const fix = `put it back, or ${key === "endpoint" ? "change it with `airlock readdress`" : "destroy the cluster and create a new one"}`;
  return refusing(`${before.name}: ${key} cannot change from ${before[key]} to ${is}`, REASONS[key], fix);
}
