import type { StoredSecret } from "../node/encryption-keys";
import { idOfKey, KEY_RECORD, keyChangeOn, keysOn, refuseEarlyKey, refuseKeyChange } from "../node/encryption-keys";
import { writeRecord } from "../node/records";
import { readStoredSecrets } from "../node/stored-secrets";
import type { Survey } from "../node/survey";
import type { ClusterSettings } from "../render/cluster-settings";
import { fieldOf, hasUnknown } from "../spec/data";
import type { Failure } from "../spec/failure";
import { raise } from "../spec/failure";
import type { Host } from "../ssh/host";
import { Unreachable } from "../ssh/host";
import type { Seen } from "./machine";
import type { Run } from "./run";

/** In a preview they may come from a resource that is not made yet. */
export function knowsKeys(settings: ClusterSettings): boolean {
  const { components, patches, externalEtcd } = settings;
  return !hasUnknown([fieldOf(components, "apiServer"), patches, externalEtcd]);
}

/** Gives the reasons not to put the spec's keys on `holders`. Where a key would go, it reads etcd on any of `controlPlanes`. */
export async function guardKeys(
  settings: ClusterSettings,
  holders: Seen[],
  serving: Seen[],
  controlPlanes: Host[],
  run: Run,
): Promise<Failure[]> {
  if (!knowsKeys(settings)) return [];
  const { encryptionKeys: wanted } = settings.components.apiServer;
  const changes = holders.flatMap(({ host, survey }) => keyChangeOn(host.name, settings, survey) ?? []);
  const keys = [...wanted, ...changes.flatMap(({ held }) => held)];
  let stored: StoredSecret[] | undefined;
  const survey = holders[0]?.survey;
  for (const host of survey && changes.length > 0 ? [...holders.map((each) => each.host), ...controlPlanes] : [])
    stored ??= await readStoredSecrets(run.connect(host), survey as Survey, keys).catch((error: unknown) =>
      error instanceof Unreachable ? undefined : Promise.reject(error),
    );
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

/** Under a control plane's lock, before its files change. */
export async function beforeKeyChange(
  settings: ClusterSettings,
  seen: Seen,
  controlPlanes: Host[],
  run: Run,
): Promise<void> {
  raise(await guardKeys(settings, [seen], [], controlPlanes, run));
  if (idOfKey(keysOn(seen.survey)[0]) !== idOfKey(settings.components.apiServer.encryptionKeys[0]))
    await run.connect(seen.host).run("note that its key changes", writeRecord(KEY_RECORD, { key: "" }));
}
