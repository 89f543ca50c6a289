import type { Script } from "../../base";
import { succeeding } from "../../drift";
import { isText, type ManagedFile } from "../../files/managed";
import { CNI_BIN, GENERATIONS } from "../../files/places";
import { type Generation, renderGeneration } from "../../render/runtime";
import type { RuntimeSettings } from "../../runtime/drivers";
import { binariesIn } from "../binaries/store";
import { isJoined } from "../membership";
import { selinuxState } from "../os/selinux";
import { readRecord, writeRecord } from "../records";
import { readStamp } from "../stamp";
import type { Survey } from "../survey/survey";

/** `staged` is what the spec wants, and `active` is what runs. They differ until the rollout reaches the node. */
type Slot = "staged" | "active";

export const slotPath = (slot: Slot): string => `${GENERATIONS}/${slot}.json`;

export function readGeneration(survey: Survey, slot: Slot): Generation | undefined {
  return readRecord<Generation>(survey, slotPath(slot));
}

/** No finding prints an id, since a password among the settings could be guessed from one. */
export const WANTED_GENERATION = "the spec's";
export const describeGeneration = (found: string | undefined, wanted: string): string | undefined =>
  found && (found === wanted ? WANTED_GENERATION : "an earlier one");

/** Whether a node runs all that was staged for it. */
export function isSwitched(survey: Survey): boolean {
  return readGeneration(survey, "active")?.id === readGeneration(survey, "staged")?.id;
}

/** Decided once, when a node is set up, since confining pods that already run could break them. */
export function usesSelinux(survey: Survey): boolean {
  const recorded = readGeneration(survey, "active") ?? readGeneration(survey, "staged");
  if (recorded) return recorded.selinux === true;
  return selinuxState.of(survey)?.knowsContainers === true && !isJoined(survey);
}

/** The spec's generation for one machine. An active one keeps its recorded `forbids`, even if a later release adds more. */
export function generationFor(settings: RuntimeSettings, survey: Survey): Generation {
  const wanted = renderGeneration({ ...settings, selinux: usesSelinux(survey) || undefined });
  const active = readGeneration(survey, "active");
  if (active?.id !== wanted.id) return wanted;
  const recorded = new Map(active.files.filter(isText).map(({ path, forbids }) => [path, forbids]));
  const files = wanted.files.map((file) =>
    recorded.get(file.path) ? { ...file, forbids: recorded.get(file.path) } : file,
  );
  return { ...wanted, files };
}

/** A pod network may put its own builds of the CNI plugins in place of Airlock's, as Calico does at each start. */
function isReplacedByPodNetwork(file: ManagedFile, earlier: ManagedFile[], survey: Survey): boolean {
  const found = survey.files.get(file.path)?.digest;
  return (
    file.path.startsWith(`${CNI_BIN}/`) &&
    readStamp(survey, "member")?.fixed?.["network.cni"] === "none" &&
    found !== undefined &&
    !binariesIn([file, ...earlier]).some(({ digest }) => digest === found)
  );
}

/** Adjusts a generation so that it can replace the active one. */
export function afterActive(generation: Generation, survey: Survey): Generation {
  const earlier = readGeneration(survey, "active")?.files ?? [];
  const ours = generation.files.filter((file) => !isReplacedByPodNetwork(file, earlier, survey));
  return { ...generation, files: ours.map((file) => succeeding(file, earlier)) };
}

export function writeGeneration(slot: Slot, { id, files, pins, images, selinux }: Generation): Script {
  return writeRecord(slotPath(slot), { id, files, pins, selinux, ...(slot === "staged" && { images }) });
}
