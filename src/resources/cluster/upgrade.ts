import { Failure, failIfAny, oldestOf, onFailure, pathExists, refusing, sh, versionIn } from "../../base";
import { differs } from "../../drift";
import { RESTORE } from "../../files/places";
import { isUnmanaged } from "../../host/membership";
import { isSwitched } from "../../host/runtime/generation";
import { stageImages } from "../../host/runtime/images";
import { hasEtcd } from "../../host/survey/kubeadm-files";
import { refuseEtcdStep, refuseSkew, refuseStep } from "../../images/upgrade-path";
import type { ClusterView } from "../../kube/cluster-view";
import { upgradePreflight } from "../../kubeadm/commands/upgrade";
import { takeBackup } from "../../kubeadm/etcd/backup";
import { describeBackup, pendingRestore } from "../../kubeadm/etcd/backup-format";
import { isLeavingMinor, releaseOn, versionOfPod } from "../../kubeadm/release";
import { clusterView } from "../../run/cluster-view";
import type { Observer } from "../../run/run";
import { joinedIn, type SurveyedHost, surveyAll } from "../../run/surveys";
import { imageSourceFor } from "../member/preparation";
import type { NoOutputs, ResourceType, Step } from "../resource-type";
import { TYPES } from "../tokens";
import { nodesIn } from "./departures";
import { describeEtcdPatch, etcdPatches, patchEtcd } from "./etcd-patch";
import type { UpgradeInputs } from "./inputs";

interface World {
  joined: SurveyedHost[];
  unseen: Failure[];
  view: ClusterView | Failure;
  /** Why the bundle will not do. */
  unfit?: Failure;
}

const releasesOf = (joined: SurveyedHost[]): string[] => joined.flatMap(({ survey }) => releaseOn(survey) ?? []);
const etcdsOf = (joined: SurveyedHost[]): string[] =>
  joined.flatMap(({ survey }) => versionOfPod(survey, "etcd") ?? []);

/** The control planes that do not have these versions yet. */
function behind({ kubernetesVersion, etcdVersion }: UpgradeInputs, joined: SurveyedHost[]): SurveyedHost[] {
  return joined.filter(
    (member) =>
      releasesOf([member]).some((each) => each !== kubernetesVersion) ||
      etcdsOf([member]).some((each) => each !== (etcdVersion ?? each)),
  );
}

/** A snapshot from the middle of an upgrade would mix two versions. An adoption gets one too. */
function needsSnapshot(inputs: UpgradeInputs, joined: SurveyedHost[]): boolean {
  const hasBegun = ({ survey }: SurveyedHost): boolean =>
    versionOfPod(survey, "kube-apiserver") === inputs.kubernetesVersion &&
    releaseOn(survey) !== inputs.kubernetesVersion;
  if (joined.length === 0) return false;
  if (joined.every(({ survey }) => isUnmanaged(survey))) return true;
  return behind(inputs, joined).length === joined.length && !joined.some(hasBegun);
}

/** A preview needs no bundle. If there is one, this checks that it has all that the upgrade needs. */
async function checkBundle(
  { kubernetesVersion, access }: UpgradeInputs,
  { run }: Observer,
): Promise<Failure | undefined> {
  if (!pathExists(access.bundle)) return undefined;
  // Loaded here, since a usual preview reads no lock in the provider.
  const { payloadOf, RELOCK } = require("../../images/lock") as typeof import("../../images/lock");
  const bundle = await run.bundle(access.bundle)();
  const { lock } = await bundle.ownLock();
  const what = `the bundle ${access.bundle} lacks what the upgrade needs`;
  if (lock.kubernetes.version !== kubernetesVersion)
    return new Failure(what, `it is for Kubernetes ${lock.kubernetes.version}`, RELOCK);
  for (const digest of payloadOf(lock)) {
    if ((await bundle.sizeOf(digest)) !== undefined) continue;
    const image = lock.images.find(({ platforms }) => platforms.some(({ layers }) => layers.includes(digest)));
    return new Failure(what, `${digest} of ${image?.source ?? "a binary"} is missing`, "copy the bundle again");
  }
  return undefined;
}

async function takeSnapshot({ host, survey }: SurveyedHost, step: Step): Promise<void> {
  const { folder, manifest } = await takeBackup(step.run.connect(host), survey, { occasion: "upgrade" }, step);
  const what = hasEtcd(survey) ? "etcd and the cluster's keys" : "the cluster's keys, but not its external etcd,";
  const occasion = isUnmanaged(survey) ? "adoption" : "upgrade";
  step.info(`A snapshot of ${what} from before the ${occasion} is in ${host.name}:${folder}`);
  if (manifest.method) step[manifest.contents ? "info" : "warn"](describeBackup(manifest));
}

function refuseUpgrade(inputs: UpgradeInputs, { joined, unseen, view, unfit }: World): Failure[] {
  const { cluster, kubernetesVersion, etcdVersion, access } = inputs;
  if (behind(inputs, joined).length === 0) return [];
  const kubelets = nodesIn(view).flatMap(({ metadata, status }): [string, string][] => {
    const version = versionIn(status?.nodeInfo?.kubeletVersion);
    return version ? [[metadata.name, version]] : [];
  });
  const patches = etcdPatches(inputs, joined);
  const etcds = joined.flatMap((each) => patches.find(({ member }) => member === each)?.version ?? etcdsOf([each]));
  const unsound = [
    ...refuseStep(cluster, oldestOf(releasesOf(joined)), kubernetesVersion),
    ...refuseEtcdStep(cluster, etcds, etcdVersion, access.upgrade.allowEtcdJump),
    ...refuseSkew(kubelets, kubernetesVersion),
  ];
  const absent = unseen.flatMap(({ what }) =>
    refusing(`${cluster}: an upgrade needs every control plane`, what, "bring it back, or remove it first"),
  );
  return unsound.length > 0 ? unsound : [...absent, ...(unfit ? [unfit] : [])];
}

function describeSteps(inputs: UpgradeInputs, { joined }: World): string[] {
  const names = behind(inputs, joined).map(({ host }) => host.name);
  const [from, to] = [oldestOf(releasesOf(joined)), inputs.kubernetesVersion];
  if (names.length === 0) return [];
  const [patch] = etcdPatches(inputs, joined);
  const steps = [
    "binaries and images are copied to every node, which disturbs nothing",
    ...(needsSnapshot(inputs, joined) ? [`a snapshot is taken on ${names[0]}`] : []),
    ...(patch ? [`each etcd is restarted on ${patch.version}, which etcd requires before ${inputs.etcdVersion}`] : []),
    `the control planes, one at a time: ${names.join(", ")}`,
    "kube-proxy, CoreDNS and the workers, maxUnavailable at a time",
  ];
  const title = from === to ? `${inputs.cluster} is brought to ${to} throughout` : `Upgrade from ${from} to ${to}`;
  return [`${title}. The first failure stops it.${steps.map((step, index) => `\n  ${index + 1}. ${step}`).join("")}`];
}

/** Runs before the members. It refuses an unsupported upgrade, and prepares a supported one. */
export const upgrade: ResourceType<UpgradeInputs, NoOutputs, World> = {
  type: TYPES.upgrade,
  needs: ({ cluster, kubernetesVersion, etcdVersion, access }) => [
    [cluster, kubernetesVersion, etcdVersion],
    [access.controlPlanes, access.bundle, access.upgrade, access.otherEtcds],
  ],

  async observe(inputs, look) {
    const { cluster, access } = inputs;
    const [{ seen, unseen }, view] = await Promise.all([
      surveyAll(access.controlPlanes, look.survey),
      clusterView(cluster, access, look),
    ]);
    const joined = joinedIn({ seen });
    const isUnstaged = behind(inputs, joined).some(({ survey }) => isSwitched(survey));
    const unfit =
      isUnstaged && !look.run.options.reviewerKeyFile
        ? await checkBundle(inputs, look).catch(onFailure((failure) => failure))
        : undefined;
    return { joined, unseen, view, unfit };
  },

  compare: (inputs, { joined }) => ({
    findings: [
      // So that each retry of an upgrade that has not begun takes a fresh snapshot.
      ...(needsSnapshot(inputs, joined) && behind(inputs, joined).length > 0
        ? differs({
            node: inputs.cluster,
            target: { kind: "upgradeSnapshot" },
            found: "not taken in this run",
            wanted: "taken",
            essential: true,
          })
        : []),
      ...etcdPatches(inputs, joined).flatMap(describeEtcdPatch),
    ],
  }),

  refusals: [refuseUpgrade],

  diff: (inputs, _old, world) => ({ notes: world && describeSteps(inputs, world) }),

  async converge(inputs, { joined, unseen }, given) {
    const { access } = inputs;
    const step = { ...given, startTimeout: access.startTimeout };
    if (joined.length === 0) failIfAny(unseen);
    for (const { host } of joined.filter(({ survey }) => pendingRestore(survey)))
      await step.run.connect(host).run("clear the restored backup", sh`rm -rf ${RESTORE}`);
    // One whose API server answers has a quorum, and so the latest data.
    const serving = await Promise.all(joined.map(({ host }) => step.run.survey(host)));
    const first = joined.find((_, index) => serving[index]?.cluster) ?? joined[0];
    if (!first || (behind(inputs, joined).length === 0 && !needsSnapshot(inputs, joined))) return {};
    const workers = await surveyAll(access.workers, step.run.freshObserver(step, false).survey);
    failIfAny(workers.unseen);
    await Promise.all(
      [...joined, ...joinedIn(workers)].map(async ({ host, survey }) => {
        const supply = await imageSourceFor(survey, access.hasMirror, access, step);
        await stageImages(step.run.connect(host), "member", access.images[host.name] ?? [], supply, survey, step);
        if (serving.some(({ cluster }) => cluster) && isLeavingMinor(survey, inputs.kubernetesVersion))
          await upgradePreflight(step.run.connect(host), survey, access.waivedPreflight ?? [], step);
      }),
    );
    if (needsSnapshot(inputs, joined)) await takeSnapshot(first, step);
    for (const patch of etcdPatches(inputs, joined)) await patchEtcd(inputs, patch, step);
    return {};
  },
};
