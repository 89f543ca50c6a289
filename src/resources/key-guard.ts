import type { StoredSecret } from "../node/encryption-keys";
import { keyChangeOn, keysOn, refuseEarlyKey, refuseKeyChange } from "../node/encryption-keys";
import { readStoredSecrets } from "../node/stored-secrets";
import type { ClusterSettings } from "../render/cluster-settings";
import { fieldOf, hasUnknown } from "../spec/data";
import type { Failure } from "../spec/failure";
import type { Seen } from "./machine";
import type { Run } from "./run";

/** In a preview they may come from a resource that is not made yet. */
export function knowsKeys(settings: ClusterSettings): boolean {
  const { components, patches, externalEtcd } = settings;
  return !hasUnknown([fieldOf(components, "apiServer"), patches, externalEtcd]);
}

/** Gives the reasons not to put the spec's keys on some control planes. It reads etcd only where a key would go. */
export async function guardKeys(
  settings: ClusterSettings,
  holders: Seen[],
  serving: Seen[],
  run: Run,
): Promise<Failure[]> {
  if (!knowsKeys(settings)) return [];
  const { encryptionKeys: wanted } = settings.components.apiServer;
  const changes = holders.flatMap(({ host, survey }) => keyChangeOn(host.name, settings, survey) ?? []);
  const keys = [...wanted, ...changes.flatMap(({ held }) => held)];
  let stored: StoredSecret[] | undefined;
  for (const { host, survey } of changes.length > 0 ? holders : [])
    stored ??= await readStoredSecrets(run.connect(host), survey, keys);
  const refusals = changes.map((change) => refuseKeyChange(change, stored)).find((each) => each.length > 0);
  const isRepair =
    changes.length > 0 && stored?.some(({ keyName, openedBy }) => keyName === wanted[0]?.name && openedBy?.length);
  return (
    refusals ??
    (isRepair
      ? []
      : refuseEarlyKey(
          settings.name,
          wanted,
          serving.map(({ survey }) => keysOn(survey)),
        ))
  );
}
