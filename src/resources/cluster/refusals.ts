import { Failure, fingerprint, isAt, refusing } from "../../base";
import { isUnclaimed } from "../../host/membership";
import { readStamp } from "../../host/stamp";
import { identityOf } from "../../host/survey/kubeadm-files";
import { refuseUnmanagedCluster } from "../../kubeadm/adopt/refusals";
import { refuseWrongClock } from "../../kubeadm/certs/expiry";
import {
  type BackupManifest,
  BEGUN_RESTORE,
  begunRestore,
  pendingRestore,
  refuseBackupKeys,
} from "../../kubeadm/etcd/backup-format";
import type { ClusterSettings } from "../../render/cluster-settings";
import { joinedIn } from "../../run/surveys";
import { FIXED_KEYS, fixedIn, refuseFixed } from "../member/fixed-settings";
import { MEMBER_RULES, type MemberRule } from "../member/refusals";
import type { DiffRule, RefusalRule } from "../resource-type";
import { type ClusterInputs, type ClusterOutputs, type ClusterState, nodeOf, restorerIn } from "./inputs";

const controlPlaneAddresses = (inputs: ClusterInputs): string[] => inputs.controlPlanes.map(({ address }) => address);

/** With no state, nothing else would keep an empty cluster from taking the place of the one that was being restored. */
function refuseHalfRestored(name: string, { seen }: ClusterState): Failure[] {
  return seen.flatMap(({ host, survey }) => {
    const begun = begunRestore(survey);
    if (!begun) return [];
    const ways = [
      `to finish it, run: ${begun.again}`,
      begun.undo && `to undo it, run: ${begun.undo}`,
      `to give it up, remove ${BEGUN_RESTORE} on ${host.name}`,
    ];
    return new Failure(
      `${name}: a restore was interrupted`,
      "it has reset the control planes, and the backup is not yet in place",
      ways.filter(Boolean).join("\n"),
    );
  });
}

function refuseIdentity(inputs: ClusterInputs, world: ClusterState, identity: string | undefined): Failure[] {
  const { name } = inputs.settings;
  const joined = joinedIn(world);
  const halfRestored = joined.length === 0 ? refuseHalfRestored(name, world) : [];
  if (halfRestored.length > 0) return halfRestored;
  if (identity && joined.length === 0 && world.unseen.length === 0) {
    return refusing(
      `${name}: none of the listed control planes holds the cluster`,
      "they are all empty, and kubeadm init would create a new, empty cluster",
      "list a control plane that holds it, run `airlock restore`, or run pulumi destroy to give it up",
    );
  }
  const expected = identity ?? (joined[0] && identityOf(joined[0].survey));
  return joined
    .filter(({ survey }) => (identityOf(survey) ?? expected) !== expected)
    .flatMap(({ host }) =>
      refusing(
        `${host.name}: it belongs to a different cluster, not ${name}`,
        `its CA is not ${expected}`,
        "check the address",
      ),
    );
}

function refuseEmptyEndpoint({ settings }: ClusterInputs, world: ClusterState): Failure[] {
  const joined = joinedIn(world);
  const serving = world.seen.find(({ host }) => isAt(settings.endpoint, host.address));
  if (!serving || joined.length === 0 || joined.includes(serving)) return [];
  return refusing(
    `${serving.host.name}: it cannot join ${settings.name}`,
    "its own address is the endpoint, through which every join goes",
    "run `airlock backup`, set a virtualAddress or a load balancer as the endpoint, and run `airlock restore`",
  );
}

function refuseLossOfQuorum(inputs: ClusterInputs, world: ClusterState, before: ClusterInputs): Failure[] {
  const { settings, controlPlanes } = inputs;
  const changed =
    fingerprint(controlPlaneAddresses(inputs).sort()) !== fingerprint(controlPlaneAddresses(before).sort());
  const joined = joinedIn(world);
  if (!changed || settings.externalEtcd || joined.length === 0) return [];
  const refusal = (cause: string, fix: string): Failure[] =>
    refusing(`${settings.name}: this change of control planes would lose etcd's quorum`, cause, fix);
  if (world.views.size === 0)
    return refusal(
      "no listed control plane serves the API now, so etcd can agree on no change",
      "bring more than half of the old ones back, or run `airlock backup` and then `airlock restore`",
    );
  const fit = world.seen.length - joined.length + world.views.size;
  if (fit * 2 > controlPlanes.length) return [];
  return refusal(
    `only ${fit} of the ${controlPlanes.length} listed are working or new, and etcd needs more than half`,
    "bring the others back, or remove the dead ones first",
  );
}

function refuseAdoption({ settings, access }: ClusterInputs, world: ClusterState): Failure[] {
  const joined = joinedIn(world);
  const [first] = joined;
  if (!first || !access.adopt || !joined.every(({ survey }) => isUnclaimed(survey))) return [];
  return refuseUnmanagedCluster(settings, first.host.address, [...world.views.values()][0]);
}

type Rule = RefusalRule<ClusterInputs, ClusterOutputs, ClusterState>;

const onControlPlanes =
  (rule: MemberRule): Rule =>
  (inputs, { seen }, { stack, old }) =>
    seen.flatMap(({ host, survey }) => {
      const node = nodeOf(inputs, host);
      const claim = { stack, adopt: inputs.access.adopt, isKnown: old?.outputs.identity !== undefined };
      return node ? rule({ node, settings: inputs.settings }, survey, claim) : [];
    });

const onRestore =
  (rule: (settings: ClusterSettings, backup: BackupManifest) => Failure[]): Rule =>
  (inputs, world) => {
    const restorer = restorerIn(world);
    const backup = restorer && pendingRestore(restorer.survey);
    return backup ? rule(inputs.settings, backup) : [];
  };

const unlessRestoring =
  (rule: Rule): Rule =>
  (inputs, world, state) =>
    restorerIn(world) ? [] : rule(inputs, world, state);

const againstStamps =
  (key: string): Rule =>
  ({ settings }, world) =>
    joinedIn(world).flatMap(({ survey }) => refuseFixed(key, readStamp(survey, "member")?.fixed ?? {}, settings));

const ON_RUNNING_CLUSTER: Rule[] = [
  ...FIXED_KEYS.map(againstStamps),
  (inputs, world, { old }) => (old?.outputs.identity ? [] : refuseAdoption(inputs, world)),
  (inputs, world, { old }) => refuseIdentity(inputs, world, old?.outputs.identity),
  refuseEmptyEndpoint,
  (_inputs, { keyRefusals }) => keyRefusals,
  (_inputs, world) => joinedIn(world).flatMap(({ host, survey }) => refuseWrongClock(host.name, survey)),
  (inputs, world, { old }) =>
    old?.outputs.identity ? refuseLossOfQuorum(inputs, world, asStamped(old.inputs, world)) : [],
];

export const CLUSTER_REFUSALS: Rule[] = [
  ...MEMBER_RULES.map(onControlPlanes),
  ...FIXED_KEYS.map((key) =>
    onRestore((settings, { fixed }) => refuseFixed(key, { ...fixed, endpoint: undefined }, settings)),
  ),
  onRestore(({ components }, { encryptionKeys = {} }) =>
    refuseBackupKeys(encryptionKeys, components.apiServer.encryptionKeys),
  ),
  ...ON_RUNNING_CLUSTER.map(unlessRestoring),
];

type ChangeRule = (before: ClusterInputs, inputs: ClusterInputs) => Failure[];

const refuseEndpointRemoval: ChangeRule = (before, inputs) => {
  const { name, endpoint } = before.settings;
  const serving = controlPlaneAddresses(before).find((address) => isAt(endpoint, address));
  if (!serving || controlPlaneAddresses(inputs).includes(serving)) return [];
  const cause = "every node reaches the API server at that address";
  return refusing(
    `${name}: the control plane at ${serving} cannot leave`,
    cause,
    "keep a control plane there; if that machine has a new address, run `airlock readdress`",
  );
};

/** `airlock readdress` changes the machines first, and the state follows them. */
function asStamped(before: ClusterInputs, world?: ClusterState): ClusterInputs {
  const stamps = (world ? joinedIn(world) : []).flatMap(({ survey }) => readStamp(survey, "member") ?? []);
  const endpoint = String(stamps[0]?.fixed?.endpoint ?? before.settings.endpoint);
  const controlPlanes = before.controlPlanes.map((node) => ({
    ...node,
    address: stamps.find((stamp) => stamp.node === node.name)?.address ?? node.address,
  }));
  return { ...before, controlPlanes, settings: { ...before.settings, endpoint } };
}

/** These compare with the state, so they apply even if no machine can be reached. A restore is checked against its backup instead. */
export const CLUSTER_CHANGE_RULES = [
  ...FIXED_KEYS.map(
    (key): ChangeRule =>
      (before, { settings }) =>
        refuseFixed(key, fixedIn(before.settings), settings),
  ),
  refuseEndpointRemoval,
].map(
  (rule): DiffRule<ClusterInputs, ClusterOutputs, ClusterState> =>
    (inputs, old, world) =>
      old.outputs.identity && !(world && restorerIn(world))
        ? { refusals: rule(asStamped(old.inputs, world), inputs) }
        : {},
);
