import { Failure } from "../../base/failure";
import { lines, type Script } from "../../base/shell";
import { succeeding } from "../../drift/content";
import { compareHost } from "../../drift/files";
import type { Repairing } from "../../drift/policy";
import { isText, type ManagedFile } from "../../files/managed";
import { GENERATIONS } from "../../files/places";
import { BIN, CNI_BIN } from "../../images/packages";
import type { NodeImage } from "../../images/staging";
import { type Generation, renderGeneration } from "../../render/runtime";
import { RUNTIMES, type RuntimeSettings } from "../../runtime/drivers";
import type { Connection } from "../../ssh/connection";
import type { Shell } from "../../ssh/shell";
import { programsIn, pruneStore } from "../programs/store";
import { readRecord, writeRecord } from "../records";
import { membershipOf, readStamp } from "../stamp";
import type { Survey } from "../survey/survey";
import { takeSurvey } from "../survey/survey";
import { changeRuntime } from "./change";
import { unpinStale } from "./pins";
import { trySandbox } from "./storage";

/** `staged` is what the spec wants, and `active` is what runs. They differ from staging until the node's turn. */
export type Slot = "staged" | "active";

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

/** It is settled when a node is set up, since confining the pods of one that serves could stop them. */
export function usesSelinux(survey: Survey): boolean {
  const recorded = readGeneration(survey, "active") ?? readGeneration(survey, "staged");
  if (recorded) return recorded.selinux === true;
  return survey.facts.selinux?.knowsContainers === true && membershipOf(survey) !== "joined";
}

/** The spec's generation for one machine. While it is active, a later release forbids no more in its files than was forbidden then. */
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
function isPodNetworks(file: ManagedFile, earlier: ManagedFile[], survey: Survey): boolean {
  const found = survey.files.get(file.path)?.digest;
  return (
    file.path.startsWith(`${CNI_BIN}/`) &&
    readStamp(survey, "member")?.fixed?.["network.cni"] === "none" &&
    found !== undefined &&
    !programsIn([file, ...earlier]).some(({ digest }) => digest === found)
  );
}

/** A generation as it takes the place of the active one. */
export function afterActive(generation: Generation, survey: Survey): Generation {
  const earlier = readGeneration(survey, "active")?.files ?? [];
  const ours = generation.files.filter((file) => !isPodNetworks(file, earlier, survey));
  return { ...generation, files: ours.map((file) => succeeding(file, earlier)) };
}

export function writeGeneration(slot: Slot, { id, files, pins, images, selinux }: Generation): Script {
  return writeRecord(slotPath(slot), { id, files, pins, selinux, ...(slot === "staged" && { images }) });
}

function stagedOn(connection: Connection, id: string, survey: Survey): Generation {
  const staged = readGeneration(survey, "staged");
  if (staged?.id === id) return staged;
  throw new Failure(
    `${connection.name}: its new runtime is not staged`,
    "its NodeRuntime resource has not run",
    "run pulumi up with no --target",
  );
}

/** Stages a generation's images, and any others that the node needs, in a runtime that has lost them. */
export type Restage = (images: NodeImage[], survey: Survey) => Promise<void>;

export async function switchTo(
  connection: Connection,
  next: Generation,
  survey: Survey,
  progress: Repairing,
  restage?: Restage,
): Promise<void> {
  progress.status("switching to the staged runtime");
  const findings = compareHost(
    connection.name,
    { files: afterActive(next, survey).files, units: RUNTIMES[survey.runtime].units },
    survey,
  );
  const prove = async (hasMoved: boolean): Promise<void> => {
    if (hasMoved) await restage?.(next.images ?? [], await takeSurvey(connection, false));
    await trySandbox(connection, survey.runtime, progress);
  };
  await changeRuntime(connection, survey.runtime, progress.judge(findings), survey, progress, restage && prove);
  await connection.run("record its runtime", writeGeneration("active", next));
}

/** Switches a node to its staged generation. */
export function activate(
  connection: Connection,
  id: string,
  survey: Survey,
  progress: Repairing,
  restage?: Restage,
): Promise<void> {
  return switchTo(connection, stagedOn(connection, id, survey), survey, progress, restage);
}

/** Like `activate`, but a kubelet of another version waits, since it must not run ahead of its API server or its flags. */
export async function activateButKubelet(
  connection: Connection,
  id: string,
  survey: Survey,
  progress: Repairing,
  restage: Restage,
): Promise<void> {
  const staged = stagedOn(connection, id, survey);
  const [old, next] = [readGeneration(survey, "active"), staged].map((each) =>
    programsIn(each?.files ?? []).find(({ path }) => path === `${BIN}/kubelet`),
  );
  if (!old || old.digest === next?.digest) return activate(connection, id, survey, progress, restage);
  const files = staged.files.map((file) => (file === next ? old : file));
  await switchTo(
    connection,
    { id: `${id}, but for the kubelet`, files, images: staged.images, selinux: staged.selinux },
    survey,
    progress,
    restage,
  );
}

/** Gives up the programs and the pins of earlier generations, which a rollback needs until the node is healthy. */
export async function clearEarlier(connection: Shell, survey: Survey): Promise<void> {
  const active = readGeneration(survey, "active");
  if (!active || !isSwitched(survey)) return;
  await connection.run(
    "clear its old runtime",
    lines(pruneStore("runtime", active.files), active.pins && unpinStale("runtime", active.pins, survey)),
  );
}
