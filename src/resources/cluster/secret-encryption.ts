import { Failure, failIfAny, listed } from "../../base";
import { differs } from "../../drift";
import { writeRecord } from "../../host/records";
import { hasEtcd } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import { Api } from "../../kube/kubectl-api";
import { type EncryptionKey, idOfKey, KEY_RECORD, keysOn, recordedKey } from "../../kubeadm/encryption-keys";
import { listSecrets, readStoredSecrets, rewriteSecrets } from "../../kubeadm/stored-secrets";
import type { DriftOptions } from "../../run/options";
import { joinedIn, type SurveyedHost, surveyAll } from "../../run/surveys";
import type { Host } from "../../ssh/host";
import type { NoOutputs, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";

export interface EncryptionInputs {
  cluster: string;
  /** A fingerprint of the key that encrypts. */
  key: string;
  identity: string;
  epoch: string;
  access: DriftOptions & { controlPlanes: Host[] };
}

type World = Awaited<ReturnType<typeof surveyAll>>;

/** Every API server must be able to read what one of them is about to write. */
function keyInUse({ cluster, key }: EncryptionInputs, world: World): EncryptionKey {
  failIfAny(world.unseen);
  const firsts = joinedIn(world).map(({ survey }) => keysOn(survey)[0]);
  const [first] = firsts;
  if (first && firsts.every((each) => idOfKey(each) === key)) return first;
  throw new Failure(
    `${cluster}: cannot re-encrypt its Secrets`,
    "not every control plane has the spec's first encryption key",
    "run pulumi up with no --target, and with a drift.maxDisruption that allows an API server restart",
  );
}

/** Re-encrypts the Secrets when encryption is turned on or its first key changes, which the API server does not do. */
export const secretEncryption: ResourceType<EncryptionInputs, NoOutputs, World> = {
  type: TYPES.secretEncryption,
  needs: ({ access }) => access.controlPlanes,
  scope: ({ cluster }) => ({ rows: { cluster } }),
  observe: ({ access }, look) => surveyAll(access.controlPlanes, look.survey),

  compare({ cluster: node, key }, world) {
    // A control plane that has joined since has no record.
    const surveys = joinedIn(world).map(({ survey }) => survey);
    const agrees = (survey: Survey): boolean =>
      (recordedKey(survey) ?? key) === key && idOfKey(keysOn(survey)[0]) === key;
    const isDone = surveys.every(agrees) && surveys.some(recordedKey);
    if (isDone || world.unseen.length > 0) return {};
    const findings = differs({
      node,
      target: { kind: "storedSecrets" },
      found: "not written anew",
      wanted: "encrypted with the first key",
      essential: true,
    });
    return { findings };
  },

  async converge(inputs, world, step) {
    const key = keyInUse(inputs, world);
    const connections = joinedIn(world).map(({ host }) => step.run.connect(host));
    const api = await Api.await(connections, step);
    const { survey } = world.seen.find(({ host }) => host.name === api.connection.name) as SurveyedHost;
    const behind = async (): Promise<string[]> => {
      const stored = await readStoredSecrets(api.connection, survey, [key]);
      if (stored) return stored.filter(({ openedBy }) => !openedBy?.length).map(({ name }) => name);
      throw new Failure(
        `${api.connection.name}: cannot read the Secrets from etcd`,
        "it does not answer",
        "run pulumi up again",
      );
    };
    const names = await (hasEtcd(survey) ? behind() : listSecrets(api));
    const refusals = await rewriteSecrets(api, names, step);
    const left = hasEtcd(survey) ? await behind() : refusals;
    if (left.length > 0)
      throw new Failure(
        `${inputs.cluster}: not every Secret is encrypted with the key ${key.name}`,
        [hasEtcd(survey) ? listed(left) : "", ...refusals.slice(0, 3)].join("\n"),
        "fix whatever rejects the updates, or delete those Secrets, then run pulumi up again",
      );
    for (const each of connections)
      await each.run("record the key in use", writeRecord(KEY_RECORD, { key: inputs.key }));
    const proof = hasEtcd(survey)
      ? "etcd has every Secret under that key"
      : "that was not verified, since etcd is external";
    if (names.length > 0)
      step.info(
        `${names.length} Secrets were re-encrypted with the key ${key.name}, and ${proof}. Earlier backups and snapshots still hold them as they were, and so does etcd's file until it is compacted and defragmented.`,
      );
    return {};
  },
};
