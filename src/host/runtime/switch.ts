import { Failure, lines } from "../../base";
import { compareHost, type Repairing } from "../../drift";
import { BIN } from "../../files/places";
import type { NodeImage } from "../../images/preload";
import type { Generation } from "../../render/runtime";
import { unitsOf } from "../../runtime/drivers";
import type { Connection } from "../../ssh/connection";
import type { Shell } from "../../ssh/shell";
import { binariesIn, pruneStore } from "../binaries/store";
import type { Survey } from "../survey/survey";
import { takeSurvey } from "../survey/take";
import { changeRuntime } from "./change";
import { recordedCrictl } from "./crictl";
import { afterActive, isSwitched, readGeneration, writeGeneration } from "./generation";
import { unpinStale } from "./pins";
import { trySandbox } from "./storage";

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
  const { files } = afterActive(next, survey);
  const findings = compareHost(connection.name, { files, units: unitsOf(survey.runtime) }, survey);
  const prove = async (hasMoved: boolean): Promise<void> => {
    if (hasMoved) await restage?.(next.images ?? [], await takeSurvey(connection));
    await trySandbox(connection, survey.runtime, progress);
  };
  await changeRuntime(connection, survey.runtime, progress.applyPolicy(findings), survey, progress, restage && prove);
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
    binariesIn(each?.files ?? []).find(({ path }) => path === `${BIN}/kubelet`),
  );
  if (!old || old.digest === next?.digest) return activate(connection, id, survey, progress, restage);
  const files = staged.files.map((file) => (file === next ? old : file));
  const partial = { id: `${id}, but for the kubelet`, files, images: staged.images, selinux: staged.selinux };
  await switchTo(connection, partial, survey, progress, restage);
}

/** Removes the binaries and pins of earlier generations. A rollback needs them until the node is healthy. */
export async function clearEarlier(connection: Shell, survey: Survey): Promise<void> {
  const active = readGeneration(survey, "active");
  if (!active || !isSwitched(survey)) return;
  await connection.run(
    "clear its old runtime",
    lines(
      pruneStore("runtime", [...active.files, ...recordedCrictl(survey)]),
      active.pins && unpinStale("runtime", active.pins, survey),
    ),
  );
}
