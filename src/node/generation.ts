import { BIN } from "../images/packages";
import type { Generation } from "../render/runtime";
import { RUNTIMES } from "../render/runtimes";
import { lines, type Script } from "../render/shell";
import { Failure } from "../spec/failure";
import type { Connection } from "../ssh/connection";
import { compareHost } from "./compare";
import { succeeding } from "./content";
import type { Repairing } from "./judgement";
import { unpinStale } from "./pins";
import { GENERATIONS } from "./places";
import { programsIn, pruneStore } from "./programs";
import { readRecord, writeRecord } from "./records";
import { changeRuntime } from "./runtime-change";
import type { Survey } from "./survey";

/** `staged` is what the spec wants, and `active` is what runs. They differ from staging until the node's turn. */
export type Slot = "staged" | "active";

export const slotPath = (slot: Slot): string => `${GENERATIONS}/${slot}.json`;

export function readGeneration(survey: Survey, slot: Slot): Generation | undefined {
  return readRecord<Generation>(survey, slotPath(slot));
}

/** Whether a node runs all that was staged for it. */
export function isSwitched(survey: Survey): boolean {
  return readGeneration(survey, "active")?.id === readGeneration(survey, "staged")?.id;
}

/** A generation as it takes the place of the active one. */
export function afterActive(generation: Generation, survey: Survey): Generation {
  const earlier = readGeneration(survey, "active")?.files ?? [];
  return { ...generation, files: generation.files.map((file) => succeeding(file, earlier)) };
}

export function writeGeneration(slot: Slot, { id, files, pins }: Generation): Script {
  return writeRecord(slotPath(slot), { id, files, pins });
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

async function switchTo(connection: Connection, next: Generation, survey: Survey, progress: Repairing): Promise<void> {
  progress.status("switching to the staged runtime");
  const findings = compareHost(
    connection.name,
    { files: afterActive(next, survey).files, units: RUNTIMES[survey.runtime].units },
    survey,
  );
  await changeRuntime(connection, survey.runtime, progress.judge(findings), survey, progress);
  await connection.run("record its runtime", writeGeneration("active", next));
}

/** Switches a node to its staged generation. */
export async function activate(connection: Connection, id: string, survey: Survey, progress: Repairing): Promise<void> {
  const staged = stagedOn(connection, id, survey);
  await switchTo(connection, staged, survey, progress);
  await connection.run(
    "clear its old runtime",
    lines(pruneStore("runtime", staged.files), staged.pins && unpinStale("runtime", staged.pins, survey)),
  );
}

/** Like `activate`, but a kubelet of another version waits, since it must not run ahead of its API server or its flags. */
export async function activateButKubelet(
  connection: Connection,
  id: string,
  survey: Survey,
  progress: Repairing,
): Promise<void> {
  const staged = stagedOn(connection, id, survey);
  const [old, next] = [readGeneration(survey, "active"), staged].map((each) =>
    programsIn(each?.files ?? []).find(({ path }) => path === `${BIN}/kubelet`),
  );
  if (!old || old.digest === next?.digest) return activate(connection, id, survey, progress);
  const files = staged.files.map((file) => (file === next ? old : file));
  await switchTo(connection, { id: `${id}, but for the kubelet`, files }, survey, progress);
}
