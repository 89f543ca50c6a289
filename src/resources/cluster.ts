import type { NodeImage } from "../images/staging";
import { differs, type Finding } from "../node/finding";
import { yamlDocuments } from "../node/formats";
import { identityOf, init, runKubeadm } from "../node/kubeadm";
import { ADMIN_KUBECONFIG, CLUSTER_CA } from "../node/places";
import { resetAttempt, resetMember } from "../node/reset";
import { membershipOf, readStamp } from "../node/stamp";
import { takeSurvey } from "../node/survey";
import type { ClusterNode, ClusterSettings } from "../render/cluster-settings";
import { INIT_CONFIG } from "../render/kubeadm";
import { renderKubeconfig } from "../render/kubeconfig";
import { sh } from "../render/shell";
import { isAt } from "../spec/addresses";
import { fingerprint, hasUnknown, type Tree, UNKNOWN, valueAt } from "../spec/data";
import { Failure } from "../spec/failure";
import type { Host } from "../ssh/host";
import { fixedIn, refuseFixed, refuseLostKey } from "./fixed";
import type { Conduct, Kind, Old, Step } from "./kind";
import { findLeaving, type Seen, surveyAll } from "./machine";
import { prepareMember, refuseMember, type Supplies } from "./membership";
import { TYPES } from "./types";

export interface ClusterInputs {
  settings: ClusterSettings;
  /** By name. */
  controlPlanes: ClusterNode[];
  /** By node name. */
  images: Record<string, NodeImage[]>;
  hasMirror: boolean;
  access: Supplies & Conduct & { controlPlanes: Host[]; adopt: boolean };
}

export interface ClusterOutputs {
  identity: string;
  kubeconfig: string;
}

interface World {
  seen: Seen[];
  unseen: Failure[];
}

const holdersIn = ({ seen }: World): Seen[] => seen.filter(({ survey }) => membershipOf(survey) === "joined");
const addressesOf = (inputs: ClusterInputs): string[] => inputs.controlPlanes.map(({ address }) => address);

function nodeOf(inputs: ClusterInputs, host: Host): ClusterNode | undefined {
  return inputs.controlPlanes.find(({ name }) => name === host.name);
}

function compareAdmin({ host, survey }: Seen): Finding[] {
  return differs({
    node: host.name,
    subject: ADMIN_KUBECONFIG,
    found: survey.files.get(ADMIN_KUBECONFIG)?.text ? "present" : undefined,
    wanted: "present",
    essential: true,
  });
}

function refuseIdentity(inputs: ClusterInputs, world: World, identity: string | undefined): Failure[] {
  const { name } = inputs.settings;
  const holders = holdersIn(world);
  if (identity && holders.length === 0 && world.unseen.length === 0) {
    return [
      new Failure(
        `${name}: none of the listed control planes holds the cluster`,
        "they are all empty, and a new init would make another cluster with nothing in it",
        "list a control plane that holds it, or run pulumi destroy to give it up",
      ),
    ];
  }
  const expected = identity ?? (holders[0] && identityOf(holders[0].survey));
  return holders
    .filter(({ survey }) => (identityOf(survey) ?? expected) !== expected)
    .map(
      ({ host }) =>
        new Failure(
          `${host.name}: it holds another cluster than ${name}`,
          `its CA is not ${expected}`,
          "check the address",
        ),
    );
}

function refuseEmptyEndpoint({ settings }: ClusterInputs, world: World): Failure[] {
  const holders = holdersIn(world);
  const serving = world.seen.find(({ host }) => isAt(settings.endpoint, host.address));
  if (!serving || holders.length === 0 || holders.includes(serving)) return [];
  return [
    new Failure(
      `${serving.host.name}: it cannot join ${settings.name}`,
      "its own address is the endpoint, through which every join goes",
      "restore the machine from a backup, or destroy the cluster and build it anew behind a load balancer",
    ),
  ];
}

function refuseLossOfQuorum(inputs: ClusterInputs, world: World, old: Old<ClusterInputs, ClusterOutputs>): Failure[] {
  const changed = fingerprint(addressesOf(inputs).sort()) !== fingerprint(addressesOf(old.inputs).sort());
  if (!changed || world.seen.length * 2 > inputs.controlPlanes.length) return [];
  const cause = `only ${world.seen.length} of the ${inputs.controlPlanes.length} listed can be reached, and etcd needs more than half`;
  return [
    new Failure(
      `${inputs.settings.name}: this change of control planes would lose etcd's quorum`,
      cause,
      "bring the others back, or remove the dead ones first",
    ),
  ];
}

async function initFirst(
  inputs: ClusterInputs,
  world: World,
  step: Step<ClusterInputs, ClusterOutputs>,
): Promise<Seen> {
  // One that cannot be seen may hold the cluster.
  if (world.unseen[0]) throw world.unseen[0];
  const { settings, images, hasMirror, access } = inputs;
  const first = world.seen.find(({ host }) => isAt(settings.endpoint, host.address)) ?? world.seen[0];
  const node = first && nodeOf(inputs, first.host);
  if (!first || !node) throw new Failure(`${settings.name}: no control plane is listed`);
  const connection = step.run.connect(first.host);
  await prepareMember(
    connection,
    { node, settings, images: images[node.name] ?? [], hasMirror },
    access,
    first.survey,
    // An empty machine has nothing of the user's to keep.
    { ...step, judge: (findings) => findings },
  );
  await resetAttempt(connection, first.survey, step);
  await init(connection, settings, step);
  return { host: first.host, survey: await takeSurvey(connection, false) };
}

function outputsOf({ name, endpoint }: ClusterSettings, { host, survey }: Seen): ClusterOutputs {
  const identity = identityOf(survey);
  const admin = yamlDocuments(survey.files.get(ADMIN_KUBECONFIG)?.text ?? "")[0] as
    | { users?: { user: Tree }[] }
    | undefined;
  const user = admin?.users?.[0]?.user;
  if (!identity || !user)
    throw new Failure(
      `${host.name}: cannot read the cluster's credentials`,
      `${CLUSTER_CA} or ${ADMIN_KUBECONFIG} is damaged`,
      "restore it",
    );
  return {
    identity,
    kubeconfig: renderKubeconfig(name, endpoint, survey.files.get(CLUSTER_CA)?.text ?? "", "admin", user),
  };
}

/** The cluster itself: its roster of control planes, its endpoint, its identity and its kubeconfig. */
export const cluster: Kind<ClusterInputs, ClusterOutputs, World> = {
  type: TYPES.cluster,
  secretOutputs: ["kubeconfig"],
  needs: ({ settings, controlPlanes, access }) => [settings.name, controlPlanes, access.controlPlanes],
  observe: ({ access }, look) => surveyAll(access.controlPlanes, look.survey),
  unseen: ({ unseen }) => unseen,
  compare: (_inputs, world) => holdersIn(world).flatMap(compareAdmin),

  refuseChange({ inputs: before, outputs }, inputs) {
    if (!outputs.identity) return [];
    const { name, endpoint } = before.settings;
    const refusals = refuseFixed(fixedIn(before.settings), inputs.settings);
    const keys = ["encryptionKeys", "retiredKeys"].map((key) =>
      valueAt(inputs.settings, ["components", "apiServer", key]),
    );
    if (keys.every(Array.isArray) && !hasUnknown(keys))
      refusals.push(
        ...refuseLostKey(
          name,
          before.settings.components.apiServer,
          inputs.settings.components.apiServer,
          before.controlPlanes.length,
        ),
      );
    const serving = addressesOf(before).find((address) => isAt(endpoint, address));
    if (serving && !hasUnknown(inputs.controlPlanes) && !addressesOf(inputs).includes(serving)) {
      refusals.push(
        new Failure(
          `${name}: the control plane at ${serving} cannot leave`,
          "every node reaches the API server at that address",
          "keep a control plane there",
        ),
      );
    }
    return refusals;
  },

  refuse: (inputs, world, stack, old) => [
    ...world.seen.flatMap(({ host, survey }) => {
      const node = nodeOf(inputs, host);
      return node
        ? refuseMember(
            { node, settings: inputs.settings },
            survey,
            stack,
            inputs.access.adopt,
            old?.outputs.identity !== undefined,
          )
        : [];
    }),
    ...holdersIn(world).flatMap(({ survey }) => refuseFixed(readStamp(survey, "member")?.fixed ?? {}, inputs.settings)),
    ...refuseIdentity(inputs, world, old?.outputs.identity),
    ...refuseEmptyEndpoint(inputs, world),
    ...(old?.outputs.identity ? refuseLossOfQuorum(inputs, world, old) : []),
  ],

  predict: (_inputs, old) => ({
    identity: old?.outputs.identity ?? UNKNOWN,
    kubeconfig: old?.outputs.kubeconfig ?? UNKNOWN,
  }),

  // It never needs the API: the members that would repair a broken one come after it.
  async converge(inputs, world, step) {
    const holders = holdersIn(world);
    for (const holder of holders.filter((each) => compareAdmin(each).length > 0)) {
      const connection = step.run.connect(holder.host);
      const script = sh`rm -f ${ADMIN_KUBECONFIG}; kubeadm init phase kubeconfig admin --config ${INIT_CONFIG}`;
      await runKubeadm(connection, "renewing admin.conf", script, step);
      holder.survey = await takeSurvey(connection, false);
    }
    const { identity, kubeconfig } = step.old?.outputs ?? {};
    if (identity && kubeconfig) return { identity, kubeconfig };
    return outputsOf(inputs.settings, holders[0] ?? (await initFirst(inputs, world, step)));
  },

  // A member resource takes each node over. Only a node whose init no member followed still has this stamp.
  async remove({ access }, step) {
    for (const host of access.controlPlanes) {
      const leaving = await findLeaving("member", host, step);
      if (leaving.state === "ours") await resetMember(leaving.connection, step);
    }
  },
};
