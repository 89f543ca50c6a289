import { Failure, lines, UNKNOWN, whenKnown } from "../../base";
import { compareHost, differs, type Finding, isAboutUnit, unheld } from "../../drift";
import { isText } from "../../files/managed";
import { BIN, KUBELET } from "../../files/places";
import { stageBinaries } from "../../host/binaries/staging";
import { binariesIn, pruneStore, unstaged } from "../../host/binaries/store";
import { checkBasics } from "../../host/checks/all";
import { compareDisks, noticeDisks } from "../../host/disks/findings";
import { refuseDisks } from "../../host/disks/refusals";
import { isJoined, isUnmanaged, refuseRenaming } from "../../host/membership";
import { compareKernel } from "../../host/os/kernel";
import { noticeReboot } from "../../host/os/reboot";
import { refuseOverrides } from "../../host/os/settings/refusals";
import { comparePackages, pendingPackages } from "../../host/packages/install";
import { filesToWrite, repairHost } from "../../host/repair";
import { addReviewer, compareReviewer } from "../../host/reviewer/account";
import { compareMasks, writeMasks } from "../../host/reviewer/masks";
import { changeRuntime } from "../../host/runtime/change";
import { compareCrictl, crictlFiles, recordCrictl } from "../../host/runtime/crictl";
import { refuseRuntime, refuseUnreadable } from "../../host/runtime/existing";
import {
  afterActive,
  describeGeneration,
  generationFor,
  readGeneration,
  slotPath,
  WANTED_GENERATION,
  writeGeneration,
} from "../../host/runtime/generation";
import { compareImages, stageImages } from "../../host/runtime/images";
import { keepOriginals } from "../../host/runtime/originals";
import { compareStalePins, unpinStale } from "../../host/runtime/pins";
import { comparePolicyModule } from "../../host/runtime/selinux";
import { movesStorage, withDrains } from "../../host/runtime/storage";
import { compareStamp, readStamp, refuseOtherStack } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import { takeSurvey } from "../../host/survey/take";
import { readCheckpoint } from "../../kubeadm/checkpoint";
import { confirmTags } from "../../kubeadm/image-list";
import { type Generation, generationFiles, generationId, renderRuntime } from "../../render/runtime";
import { mainUnitOf, RUNTIMES, unitsOf } from "../../runtime/drivers";
import type { Connection } from "../../ssh/connection";
import { wipes } from "../decommission";
import { findLeaving, isSameMachine, type Machine, predictMachine, replaceOnOtherMachine, stamp } from "../machine";
import { imageSourceFor } from "../member/preparation";
import { applyOs, removeOs } from "../os/apply";
import { compareManagedOs, noticeManagedOs, type OsRequest, refuseManagedOs, surveyWithOs } from "../os/request";
import type { ResourceType, Step } from "../resource-type";
import { TYPES } from "../tokens";
import { binarySupply } from "./binary-relay";
import { decommissionNode } from "./decommission";
import { choiceOf, type RuntimeInputs, type RuntimeOutputs } from "./inputs";
import { withPackages } from "./packages";
import { removeRuntime } from "./removal";
import { inTurn } from "./turn";

/** A node in a cluster keeps what it runs until the rolling update. Any other takes the new generation at once. */
function generationInUse(wanted: Generation, survey: Survey): Generation {
  const active = isJoined(survey) ? readGeneration(survey, "active") : undefined;
  // One that is being adopted gets only kubectl, through which Airlock calls the API.
  if (!active && isUnmanaged(survey))
    return { id: "", files: wanted.files.filter(({ path }) => path === `${BIN}/kubectl`) };
  return active && active.id !== wanted.id ? active : wanted;
}

const osRequestOf = ({ os }: RuntimeInputs): OsRequest => ({ role: "runtime", os });
const digestsOf = ({ images }: RuntimeInputs): string[] => images.map(({ digest }) => digest);

function compareInstalled(inputs: RuntimeInputs, inUse: Generation, survey: Survey): Finding[] {
  const node = inputs.node.name;
  const [{ name }, unit] = [RUNTIMES[inputs.kind], mainUnitOf(inputs.kind)];
  const silent = survey.runtime === inputs.kind && survey.units.get(unit)?.state === "active" && !survey.runtimeAnswers;
  const config = renderRuntime(inputs, afterActive(inUse, survey));
  // Started here and not by the member, which comes later: the gate may be waiting for this node to be back.
  const units = isJoined(survey) ? [...config.units, KUBELET] : config.units;

  return [
    ...compareKernel(node, survey),
    ...comparePolicyModule(node, survey),
    ...withDrains(inputs.kind, compareHost(node, { ...config, units }, survey)),
    ...compareCrictl(node, inputs, survey),
    ...compareReviewer(node, inputs.node.address, inputs.reviewerKey, survey),
    ...differs({
      node,
      target: { kind: "runtime", name },
      found: silent ? "not answering" : "answering",
      wanted: "answering",
      disturbs: "runtime restart",
      repair: { restart: [unit] },
    }),
  ];
}

function isKeptDown({ kind }: RuntimeInputs, findings: Finding[]): boolean {
  return findings.some(({ held, target }) => held && (target.kind === "runtime" || isAboutUnit(target, unitsOf(kind))));
}

/** Before the runtime, which may need a CA or a name to reach the mirror. */
async function withOs(connection: Connection, inputs: RuntimeInputs, survey: Survey, step: Step): Promise<Survey> {
  if (inputs.os) {
    await stampRuntime(connection, inputs, survey, step);
    // A file may go into a folder that is about to get a disk.
    await repairDisks(connection, inputs, survey, step);
  }
  const hasChanged = await applyOs(connection, osRequestOf(inputs), survey, step);
  return hasChanged || inputs.os ? takeSurvey(connection) : survey;
}

const repairDisks = (connection: Connection, inputs: RuntimeInputs, survey: Survey, step: Step): Promise<void> =>
  repairHost(connection, step.applyPolicy(compareDisks(connection.name, inputs, survey)), "runtime");

async function stampRuntime(connection: Connection, inputs: RuntimeInputs, survey: Survey, step: Step): Promise<void> {
  if (!readStamp(survey, "runtime") && !readGeneration(survey, "active"))
    await connection.run(
      "back up its original files",
      keepOriginals(renderRuntime(inputs, generationFor(inputs, survey)).files, RUNTIMES[inputs.kind].config),
    );
  await stamp(connection, "runtime", step, { runtime: inputs.kind });
}

/** One machine's binaries, kernel settings, container runtime and staged images. */
export const nodeRuntime: ResourceType<RuntimeInputs, RuntimeOutputs, Machine> = {
  type: TYPES.nodeRuntime,
  secretOutputs: ["generation"],
  scope: ({ node, access: { host } }) => ({
    rows: { node: node.name },
    machine: { hostRole: "runtime", host },
    turn: "each node in its turn, in any order",
  }),
  needs: ({ access }) => access.host,

  async observe(inputs, look) {
    const { host } = inputs.access;
    const survey = await surveyWithOs(host, osRequestOf(inputs), look);
    const unlisted = new Failure(
      `${host.name}: its images were not checked`,
      "the runtime did not list them within 20 s",
      "try again",
    );
    return { survey, unseen: survey.runtimeAnswers && !survey.images ? [unlisted] : [] };
  },

  compare(inputs, { survey }) {
    const node = inputs.node.name;
    const wanted = generationFor(inputs, survey);
    const inUse = generationInUse(wanted, survey);
    const waiting = inUse === wanted ? [] : unstaged("runtime", wanted.files, survey);
    const findings = [
      ...compareStamp(node, survey, "runtime"),
      ...compareMasks(node, "runtime", inputs.access.masks, survey),
      ...comparePackages(node, inputs.packages, survey),
      ...compareManagedOs(node, osRequestOf(inputs), survey),
      ...compareDisks(node, inputs, survey),
      ...compareInstalled(inputs, inUse, survey),
      ...(survey.runtime === inputs.kind ? compareImages(node, "runtime", inputs.images, survey) : []),
      // Old pins stay until the node's turn.
      ...(inUse === wanted ? compareStalePins(node, "runtime", digestsOf(inputs), survey) : []),
      ...differs({
        node,
        target: { kind: "file", path: slotPath("staged") },
        found: describeGeneration(readGeneration(survey, "staged")?.id, wanted.id),
        wanted: WANTED_GENERATION,
        essential: true,
      }),
      ...waiting.flatMap(({ path, digest }) =>
        differs({ node, target: { kind: "stagedProgram", name: path }, wanted: digest, essential: true }),
      ),
    ];
    return {
      findings,
      notices: [
        ...noticeDisks(node, inputs, survey),
        ...noticeReboot(node, survey),
        ...noticeManagedOs(node, osRequestOf(inputs), survey),
      ],
    };
  },

  takeover(inputs, { survey }) {
    if (!isUnmanaged(survey)) return [];
    const files = generationFiles(inputs).filter(isText);
    return compareHost(inputs.node.name, { files, units: [] }, survey).filter(({ wanted }) => wanted !== "present");
  },

  refusals: [
    ({ node, access }, { survey }, { stack }) =>
      refuseOtherStack(node.name, readStamp(survey, "runtime"), stack, access.adopt),
    (inputs, { survey }, { old }) => {
      if ((old && !readStamp(survey, "runtime")) || inputs.access.waived.includes("runtime")) return [];
      const hasPending = pendingPackages(inputs.packages, survey).length > 0;
      return refuseRuntime(inputs.node.name, choiceOf(inputs), survey, hasPending);
    },
    ({ node }, { survey }) => refuseRenaming(node, survey),
    (inputs, { survey }) =>
      refuseManagedOs(
        inputs.node.name,
        osRequestOf(inputs),
        survey,
        pendingPackages(inputs.packages, survey).length > 0,
      ),
    (inputs) =>
      inputs.os ? refuseOverrides(inputs.node.name, inputs.os, generationFiles({ ...inputs, mirror: undefined })) : [],
    (inputs, { survey }) => refuseDisks(inputs.node.name, inputs, survey),
    ({ node, kind }, { survey }) => refuseUnreadable(node.name, kind, survey),
    ({ node: { architecture }, access: { host, waived } }, { survey }) =>
      checkBasics({ host, architecture, survey }, waived),
  ],

  diff: replaceOnOtherMachine("runtime"),
  predict: (inputs, old) => ({
    ...predictMachine(inputs, old),
    generation: whenKnown(inputs, generationId) ?? UNKNOWN,
  }),

  async converge(inputs, { survey: first }, given) {
    const step = { ...given, startTimeout: given.run.roster.startTimeoutOf(readStamp(first, "member")?.cluster) };
    const connection = step.run.connect(inputs.access.host);
    const bundle = step.run.bundle(inputs.access.bundle);
    await writeMasks(connection, "runtime", inputs.access.masks, first);
    const survey = await withOs(connection, inputs, await withPackages(connection, inputs, first, step), step);
    const wanted = { ...generationFor(inputs, survey), pins: digestsOf(inputs), images: inputs.images };
    const inUse = generationInUse(wanted, survey);
    const findings = step.applyPolicy(compareInstalled(inputs, inUse, survey));
    const missing = unstaged("runtime", [...filesToWrite(findings), ...(inUse === wanted ? [] : wanted.files)], survey);
    if (missing.length > 0) await bundle();
    const programs = binarySupply(bundle, inputs.mirror, survey, step);
    const kubeadm = binariesIn(wanted.files).filter(({ path }) => inputs.guessed && path === `${BIN}/kubeadm`);
    await stageBinaries(connection, "runtime", unstaged("runtime", kubeadm, survey), programs, step);
    if (inputs.guessed && kubeadm[0]) await confirmTags(connection, kubeadm[0], inputs.guessed);

    await stampRuntime(connection, inputs, survey, step);
    const rest = missing.filter(({ digest }) => digest !== kubeadm[0]?.digest);
    await stageBinaries(connection, "runtime", rest, programs, step);
    step.status("setting up the runtime");
    if (!inputs.os) await repairDisks(connection, inputs, survey, step);
    await recordCrictl(connection, inputs, survey);
    if (inputs.reviewerKey && unheld(findings).length > 0) await addReviewer(connection);
    await inTurn(connection, findings, survey, step, () =>
      isKeptDown(inputs, findings)
        ? repairHost(connection, findings, "runtime")
        : changeRuntime(connection, inputs.kind, findings, survey, step),
    );
    const isAsSeen =
      survey.images && survey.runtime === inputs.kind && !movesStorage(inputs.kind, filesToWrite(findings), survey);
    const running = isAsSeen ? survey : await takeSurvey(connection);
    const supplies = { bundle: inputs.access.bundle, login: inputs.mirror?.pull };
    const supply = await imageSourceFor(survey, inputs.mirror !== undefined, supplies, step);
    if (!isKeptDown(inputs, findings)) await stageImages(connection, "runtime", inputs.images, supply, running, step);
    await connection.run(
      "record its runtime",
      lines(
        writeGeneration("staged", wanted),
        inUse === wanted && [writeGeneration("active", wanted), unpinStale("runtime", wanted.pins, running)],
        pruneStore("runtime", [
          ...inUse.files,
          ...wanted.files,
          ...crictlFiles(inputs),
          ...(readCheckpoint(survey)?.generation?.files ?? []),
        ]),
      ),
    );
    return { machineId: survey.machineId, generation: wanted.id };
  },

  async remove(inputs, step) {
    const hasRuntime = (survey: Survey): boolean =>
      isSameMachine(survey, step) && readGeneration(survey, "active") !== undefined;
    const leaving = await findLeaving("runtime", inputs.access.host, step, hasRuntime);
    const isWiped = wipes(inputs.node.name, leaving, step);
    if (leaving.state !== "ours") return;
    const { connection, survey } = leaving;
    if (!isJoined(survey)) await removeOs(connection, "runtime", survey, step);
    if (isWiped)
      return decommissionNode(connection, inputs, survey, step, (now, last) =>
        removeRuntime(connection, inputs, now, last),
      );
    if (isJoined(survey))
      return step.warn(
        `${connection.name}: still a member of a cluster, so its runtime is left running. If it should have left, put it back into the spec, run pulumi up, and then remove it again.`,
      );
    await removeRuntime(connection, inputs, survey);
  },
};
