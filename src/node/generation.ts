import { CONTAINERD } from "../render/containerd";
import type { Generation } from "../render/runtime";
import { lines, type Script, sh } from "../render/shell";
import { Failure } from "../spec/failure";
import type { Connection } from "../ssh/connection";
import { compareHost } from "./compare";
import { succeeding } from "./content";
import type { Repairing } from "./judgement";
import { unpinStale } from "./pins";
import { GENERATIONS } from "./places";
import { pruneStore } from "./programs";
import { type Progress, waitUntilClear } from "./progress";
import { readRecord, writeRecord } from "./records";
import { repairHost, unitFailure } from "./repair";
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

/** A running unit is not enough: containerd starts even when its CRI plugin fails to load. */
export async function awaitRuntime(connection: Connection, progress: Progress): Promise<void> {
  const obstacle = await waitUntilClear(progress, 30, async () => {
    const { stdout } = await connection.attempt(sh`ctr --connect-timeout 2s plugins list`);
    const state = /^io\.containerd\.grpc\.v1\s+cri\s+\S+\s+(\w+)/m.exec(stdout)?.[1];
    if (stdout && state !== "ok") throw await unitFailure(connection, CONTAINERD, "runs without its CRI plugin");
    return stdout ? undefined : "containerd is starting";
  });
  if (obstacle) throw await unitFailure(connection, CONTAINERD, "does not answer");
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
  await repairHost(
    connection,
    progress.judge(
      compareHost(connection.name, { files: afterActive(staged, survey).files, units: [CONTAINERD] }, survey),
    ),
    "runtime",
  );
  await awaitRuntime(connection, progress);
  await connection.run(
    "record its runtime",
    lines(
      writeGeneration("active", staged),
      pruneStore("runtime", staged.files),
      staged.pins && unpinStale("runtime", staged.pins, survey),
    ),
  );
}
