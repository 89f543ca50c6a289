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
import { pruneStore } from "./programs";
import { readRecord, writeRecord } from "./records";
import { changeRuntime } from "./runtime-change";
import type { Survey } from "./survey";

/** `staged` is what the spec wants, and `active` is what runs. They differ from staging until the node's turn. */
export type Slot = "staged" | "active";

export const slotPath = (slot: Slot): string => `${GENERATIONS}/${slot}.json`;

export function readGeneration(survey: Survey, slot: Slot): Generation | undefined {
  return readRecord<Generation>(survey, slotPath(slot));
}

/** A generation as it takes the place of the active one. */
export function afterActive(generation: Generation, survey: Survey): Generation {
  const earlier = readGeneration(survey, "active")?.files ?? [];
  return { ...generation, files: generation.files.map((file) => succeeding(file, earlier)) };
}

export function writeGeneration(slot: Slot, { id, files, pins }: Generation): Script {
  return writeRecord(slotPath(slot), { id, files, pins });
}

/** Switches a node to its staged generation. */
export async function activate(connection: Connection, id: string, survey: Survey, progress: Repairing): Promise<void> {
  const staged = readGeneration(survey, "staged");
  if (staged?.id !== id) {
    throw new Failure(
      `${connection.name}: its new runtime is not staged`,
      "its NodeRuntime resource has not run",
      "run pulumi up with no --target",
    );
  }
  progress.status("switching to the staged runtime");
  const findings = compareHost(
    connection.name,
    { files: afterActive(staged, survey).files, units: RUNTIMES[survey.runtime].units },
    survey,
  );
  await changeRuntime(connection, survey.runtime, progress.judge(findings), survey, progress);
  await connection.run(
    "record its runtime",
    lines(
      writeGeneration("active", staged),
      pruneStore("runtime", staged.files),
      staged.pins && unpinStale("runtime", staged.pins, survey),
    ),
  );
}
