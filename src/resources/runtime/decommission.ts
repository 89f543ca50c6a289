import { posix } from "node:path";
import { Failure, failIfAny, lines, type Script, sh } from "../../base";
import * as at from "../../files/places";
import { removeClusterImages } from "../../host/decommission/images";
import { otherUsers, reportLeftovers, WIPE_SHARED } from "../../host/decommission/machine";
import { WIPE_FUNCTIONS, wipe, wipeIn } from "../../host/decommission/wipe";
import { bindRecorded } from "../../host/disks/findings";
import { recordedFolders, runtimeFolder } from "../../host/disks/folders";
import { refuseUnmounted } from "../../host/disks/refusals";
import { membershipOf } from "../../host/membership";
import { pendingPackages } from "../../host/packages/install";
import { REPAIR_SECONDS, uninstall } from "../../host/repair";
import { hostUnits } from "../../host/runtime/existing";
import { readStamp } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import { CNI_FOLDER } from "../../render/network";
import { DECOMMISSION } from "../../run/environment";
import { RUNTIMES, unitsOf } from "../../runtime/drivers";
import type { Connection } from "../../ssh/connection";
import type { Step } from "../resource-type";
import type { RuntimeInputs } from "./inputs";

const LOGS = ["/var/log/pods", "/var/log/containers", "/var/log/kubernetes"];
const CNI_CACHE = "/var/lib/cni";
const KUBELET_ENTRIES = [
  "pki",
  "pods",
  "plugins*",
  "*-plugins",
  "pod-resources",
  "checkpoints",
  "image_manager",
  "*_state",
  "*.yaml",
  "*.env",
];
const RECORDS = [
  at.SET_ASIDE,
  at.SNAPSHOTS,
  at.BACKUPS,
  at.RESTORE,
  `${at.RESTORE}.new`,
  at.CHECKPOINT,
  at.GENERATED,
  at.REPLACED,
];
/** What others may have put there for the cluster, and Airlock does not own. */
const ONLY_LISTED = [at.CNI_BIN, CNI_FOLDER, "/root/.kube/config"];

/** The host's own runtime, or its podman, may keep other images and containers in the same storage. */
function sharesStorage(inputs: RuntimeInputs, { tools }: Survey): boolean {
  const loaders = RUNTIMES[inputs.kind].images.loader.tools ?? [];
  return hostUnits(inputs).length > 0 || loaders.some((tool) => tools.includes(tool));
}

function refuseInUse(name: string, survey: Survey): Failure[] {
  const [what, member] = [`${name}: not decommissioned`, readStamp(survey, "member")];
  if (!member && membershipOf(survey) === "empty") return refuseUnmounted(what, survey);
  const cause = member
    ? `it is still a node of ${member.cluster}, in ${member.stack}`
    : `${at.KUBERNETES} or ${at.ETCD_DATA} holds a cluster that this stack has not reset`;
  return [new Failure(what, cause, `remove it from that cluster first, or unset ${DECOMMISSION}`)];
}

function wipeScript(inputs: RuntimeInputs, survey: Survey): Script {
  const { entries, ownMount, otherFolders = [] } = RUNTIMES[inputs.kind].storage;
  const storage = runtimeFolder(inputs, survey);
  return lines(
    !sharesStorage(inputs, survey) && [
      uninstall({ files: [], units: unitsOf(inputs.kind).toReversed() }),
      ...(ownMount ? [sh`umount ${`${storage}/${ownMount}`} 2>/dev/null || true`] : []),
    ],
    WIPE_FUNCTIONS,
    !sharesStorage(inputs, survey) && [wipeIn(storage, entries), wipe(CNI_CACHE, ...otherFolders)],
    wipeIn(at.KUBELET_DATA, KUBELET_ENTRIES),
    wipeIn(at.ETCD_DATA, ["member", "airlock-restored"]),
    wipe(at.KUBERNETES, ...LOGS),
    WIPE_RECORDS,
  );
}

const WIPE_RECORDS = wipeIn(
  at.STATE,
  RECORDS.map((path) => posix.basename(path)),
);

/**
 * Wipes a node that has been reset. The data goes first, while the stamp is there and a run that fails can be repeated.
 * `removeRuntime` is the usual Delete, with more to do at the end of its script.
 */
export async function decommissionNode(
  connection: Connection,
  inputs: RuntimeInputs,
  first: Survey,
  step: Step,
  removeRuntime: (survey: Survey, last: Script) => Promise<void>,
): Promise<void> {
  failIfAny(refuseInUse(connection.name, first));
  step.status("deleting its keys, data, images and logs");
  await connection.run("mount its data folders", lines(bindRecorded(first)));
  const isShared = sharesStorage(inputs, first);
  const images = isShared ? await removeClusterImages(connection, inputs, first, step) : [];
  const survey = await takeSurvey(connection);
  await connection.run("delete its data", wipeScript(inputs, survey), { seconds: REPAIR_SECONDS });

  const others = otherUsers("runtime", survey);
  const bound = recordedFolders(survey).flatMap(({ folder, source }) => (source ? [folder, source] : []));
  const last = lines(
    bound.length > 0 && sh`rmdir ${bound} 2>/dev/null || true`,
    WIPE_FUNCTIONS,
    // The usual Delete sets the config of the host's own runtime aside.
    WIPE_RECORDS,
    others.length === 0 && WIPE_SHARED,
  );
  await removeRuntime(survey, last);

  const pending = pendingPackages(inputs.packages, survey);
  const packages = inputs.packages.filter((each) => !pending.includes(each)).map(({ name }) => `the package ${name}`);
  const { otherFolders = [] } = RUNTIMES[inputs.kind].storage;
  const storage = [...(isShared ? [] : [runtimeFolder(inputs, survey)]), CNI_CACHE, ...otherFolders];
  const folders = [at.KUBERNETES, at.KUBELET_DATA, at.ETCD_DATA, ...storage, ...bound];
  const paths = [...folders, ...LOGS, ...ONLY_LISTED, ...(others.length > 0 ? RECORDS : [])];
  const units = [at.KUBELET, ...unitsOf(inputs.kind)];
  await reportLeftovers(connection, "the node", { paths, units, found: [...images, ...packages], others }, step);
}
