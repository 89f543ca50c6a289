import { catching, type Failure, failIfAny, fieldOf, hasUnknown } from "../../base";
import { writeRecord } from "../../host/records";
import {
  idOfKey,
  KEY_RECORD,
  keyChangeOn,
  keysOn,
  refuseEarlyKey,
  refuseKeyChange,
  type StoredSecret,
} from "../../kubeadm/encryption-keys";
import { readStoredSecrets } from "../../kubeadm/stored-secrets";
import type { ClusterSettings } from "../../render/cluster-settings";
import type { Run } from "../../run/run";
import type { SurveyedHost } from "../../run/surveys";
import { type Host, Unreachable } from "../../ssh/host";

/** In a preview they may come from a resource that is not made yet, and the cluster is still checked. */
function knowsKeys(settings: ClusterSettings): boolean {
  const { components, patches, externalEtcd } = settings;
  return !hasUnknown([fieldOf(components, "apiServer"), patches, externalEtcd]);
}

interface KeyVerdict {
  refusals: Failure[];
  /** The spec's first key already decrypts stored Secrets, so it is being put back. */
  isRepair: boolean;
}

/** If a key would be removed from one of `joined`, it reads the Secrets from etcd, there or on any of `others`. */
async function checkKeyChanges(
  settings: ClusterSettings,
  joined: SurveyedHost[],
  others: Host[],
  run: Run,
): Promise<KeyVerdict> {
  const { encryptionKeys: wanted } = settings.components.apiServer;
  const changes = joined.flatMap(({ host, survey }) => keyChangeOn(host.name, settings, survey) ?? []);
  const survey = joined[0]?.survey;
  if (!survey || changes.length === 0) return { refusals: [], isRepair: false };
  const keys = [...wanted, ...changes.flatMap(({ held }) => held)];
  let stored: StoredSecret[] | undefined;
  for (const host of [...joined.map((each) => each.host), ...others])
    stored ??= await readStoredSecrets(run.connect(host), survey, keys).catch(catching(Unreachable, () => undefined));
  return {
    refusals: changes.map((change) => refuseKeyChange(change, stored)).find((each) => each.length > 0) ?? [],
    isRepair: (stored ?? []).some(({ keyName, openedBy }) => keyName === wanted[0]?.name && openedBy?.length),
  };
}

/** Gives the reasons not to put the spec's keys on `joined`, of which those in `serving` have a running API server. */
export async function guardKeys(
  settings: ClusterSettings,
  joined: SurveyedHost[],
  serving: SurveyedHost[],
  run: Run,
): Promise<Failure[]> {
  if (!knowsKeys(settings)) return [];
  const { refusals, isRepair } = await checkKeyChanges(settings, joined, [], run);
  if (refusals.length > 0 || isRepair) return refusals;
  const inUse = serving.map(({ survey }) => keysOn(survey));
  return refuseEarlyKey(settings.name, settings.components.apiServer.encryptionKeys, inUse);
}

/** Under a control plane's lock, before its files change. */
export async function beforeKeyChange(
  settings: ClusterSettings,
  seen: SurveyedHost,
  controlPlanes: Host[],
  run: Run,
): Promise<void> {
  failIfAny((await checkKeyChanges(settings, [seen], controlPlanes, run)).refusals);
  if (idOfKey(keysOn(seen.survey)[0]) !== idOfKey(settings.components.apiServer.encryptionKeys[0]))
    await run.connect(seen.host).run("record that its encryption key changes", writeRecord(KEY_RECORD, { key: "" }));
}
