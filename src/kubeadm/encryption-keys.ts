import { Failure, listed, orUndefined, refusing, type Tree, valueAt } from "../base";
import { yamlDocuments } from "../files/formats";
import { GENERATED, REPLACED } from "../files/places";
import { readRecord } from "../host/records";
import { flagsOf, manifestOn } from "../host/survey/kubeadm-files";
import type { Survey } from "../host/survey/survey";
import type { ClusterSettings } from "../render/cluster-settings";
import { configMark, ENCRYPTION, encryptionKeyId } from "../render/control-plane";
import type { ControlPlaneOptions } from "../spec/schema/cluster";

// Which changes of the encryption keys are safe. This is decided from the machines and etcd, since state can be lost or stale.

export type EncryptionKey = ControlPlaneOptions["apiServer"]["encryptionKeys"][number];

export interface StoredSecret {
  /** `namespace/name`. */
  name: string;
  /** The keys that open it, of those that were tried. Absent if it is stored in clear. */
  openedBy?: EncryptionKey[];
  /** The name of the key that it was written with. */
  keyName?: string;
}

export const ENCRYPTION_FLAG = "encryption-provider-config";

const hasKey = (keys: EncryptionKey[], key: EncryptionKey): boolean =>
  keys.some(({ name, secretKey }) => name === key.name && secretKey === key.secretKey);

/** None, if the file is missing or damaged. */
export function keysOn({ files }: Survey): EncryptionKey[] {
  const read = (): EncryptionKey[] => {
    const [config] = yamlDocuments(files.get(ENCRYPTION)?.text ?? "") as { resources: { providers: Tree[] }[] }[];
    const keys = (config?.resources[0]?.providers ?? []).flatMap((each) => valueAt(each, ["secretbox", "keys"]) ?? []);
    return (keys as Tree[]).map(({ name, secret }) => ({ name: String(name), secretKey: String(secret) }));
  };
  return orUndefined(read) ?? [];
}

/** A control plane's keys, and the spec's. */
interface KeyChange {
  node: string;
  held: EncryptionKey[];
  wanted: EncryptionKey[];
  retired: string[];
  /** Its API server encrypts with keys that cannot be read from the machine. */
  isBlind: boolean;
  /** Its API server was set up with the wanted keys, so their file has been changed by hand. */
  isEdited: boolean;
  /** Its etcd is external, and every Secret has been rewritten with the first key that it holds. */
  isRewritten: boolean;
}

/** Whether the user gives the API server a config of their own. */
export function hasOwnEncryption({ extraArgs }: ControlPlaneOptions["apiServer"], patches: unknown): boolean {
  return ENCRYPTION_FLAG in extraArgs || new RegExp(`${ENCRYPTION_FLAG}(?![\\w-])`).test(JSON.stringify(patches));
}

/** Names the key with which all Secrets were last found to be stored, or none while that may be changing. */
export const KEY_RECORD = `${GENERATED}/secrets/record.json`;
export const recordedKey = (survey: Survey): string | undefined => readRecord<{ key: string }>(survey, KEY_RECORD)?.key;
export const idOfKey = (key?: EncryptionKey): string | undefined => key && encryptionKeyId(key);

export function keyChangeOn(node: string, settings: ClusterSettings, survey: Survey): KeyChange | undefined {
  const { apiServer } = settings.components;
  const { encryptionKeys: wanted, retiredKeys: retired } = apiServer;
  const [held, config] = [keysOn(survey), flagsOf(survey, "kube-apiserver").get(ENCRYPTION_FLAG)];
  const isForeign = config !== undefined && config !== ENCRYPTION;
  if (isForeign && hasOwnEncryption(apiServer, settings.patches)) return undefined;
  const isBlind = isForeign || (config !== undefined && held.length === 0);
  const isEdited = manifestOn(survey, "kube-apiserver")?.includes(configMark(settings)) === true;
  const isRewritten =
    settings.externalEtcd !== undefined && held.length > 0 && recordedKey(survey) === idOfKey(held[0]);
  return isBlind || held.some((key) => !hasKey(wanted, key))
    ? { node, held, wanted, retired, isBlind, isEdited, isRewritten }
    : undefined;
}

const opens = (keys: EncryptionKey[], { openedBy }: StoredSecret): boolean =>
  openedBy?.some((key) => hasKey(keys, key)) ?? true;

function refuseLocked({ node, held }: KeyChange, locked: StoredSecret[]): Failure[] {
  return [...new Set(locked.map(({ keyName }) => keyName))].map((keyName) => {
    const own = locked.filter((secret) => secret.keyName === keyName);
    const fix = own.every((secret) => opens(held, secret))
      ? `put it back into apiServer.encryptionKeys; ${node} has it in ${ENCRYPTION}. To retire it, first run pulumi up with it behind another key`
      : `put the right key into apiServer.encryptionKeys; look for encryption.yaml in a backup, or in ${REPLACED} on ${node}`;
    return new Failure(
      `${node}: the encryption key ${keyName} cannot be changed or removed`,
      `these Secrets are stored with it, and no key in the spec decrypts them: ${listed(own.map(({ name }) => name))}`,
      fix,
    );
  });
}

/** `stored` is absent where etcd cannot be read. */
export function refuseKeyChange(change: KeyChange, stored?: StoredSecret[]): Failure[] {
  const { node, held, wanted, retired, isBlind, isEdited, isRewritten } = change;
  const locked = (stored ?? []).filter((secret) => !opens(wanted, secret));
  // The machine has a wrong key, and the spec brings one back.
  const isRepair = stored?.some((secret) => opens(wanted, secret) && !opens(held, secret)) ?? false;
  if (locked.some((secret) => opens(held, secret)) || (locked.length > 0 && !isRepair))
    return refuseLocked(change, locked);
  if (isRepair || isEdited) return [];
  if (!stored && (isBlind || !isRewritten))
    return refusing(
      `${node}: its encryption keys are not replaced`,
      "Airlock cannot read etcd, so nothing shows that the spec's keys decrypt every Secret",
      isBlind
        ? `bring etcd back, or put ${ENCRYPTION} back from a backup`
        : `keep every key of ${ENCRYPTION} in apiServer.encryptionKeys for one pulumi up, behind the right one`,
    );
  // The API server writes with the first key until it restarts.
  return held
    .filter((key, index) => !hasKey(wanted, key) && (index === 0 || !retired.includes(key.name)))
    .flatMap(({ name }) =>
      refusing(
        `${node}: the encryption key ${name} cannot be changed or removed`,
        `Secrets may be stored with it, and would be lost; ${node} has it in ${ENCRYPTION}`,
        "keep it behind another key for one pulumi up, which rewrites every Secret, then name it in apiServer.retiredKeys",
      ),
    );
}

/** `serving` are the keys of each control plane whose API server answers. */
export function refuseEarlyKey(cluster: string, [first]: EncryptionKey[], serving: EncryptionKey[][]): Failure[] {
  const lacking = serving.filter((keys) => first && keys.length > 0 && !hasKey(keys, first));
  if (!first || serving.length < 2 || lacking.length < serving.length) return [];
  return refusing(
    `${cluster}: the encryption key ${first.name} cannot come first yet`,
    "the other API servers could not read what it encrypts",
    "add it last, and move it to the front with the next pulumi up",
  );
}
