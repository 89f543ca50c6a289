import { Failure, lastLines, messageOf, type Progress, sh, waitUntilClear } from "../../base";
import type { Finding } from "../../drift";
import { parsed } from "../../files/found";
import { isText, type ManagedFile, type TextFile } from "../../files/managed";
import { KUBELET } from "../../files/places";
import { mainUnitOf, RUNTIMES, type RuntimeKind } from "../../runtime/drivers";
import { storageOf } from "../../runtime/storage";
import type { Connection } from "../../ssh/connection";
import type { Survey } from "../survey/survey";
import { Cri, CriError } from "./cri";

// After a change of storage folder or driver, a runtime forgets its containers, and they keep running as orphans.

const STOP_SECONDS = 20;

const configIn = (kind: RuntimeKind, files: ManagedFile[]): TextFile | undefined =>
  files.filter(isText).find(({ path }) => path === RUNTIMES[kind].config);

export function storageIn(kind: RuntimeKind, files: ManagedFile[]): string {
  const config = configIn(kind, files);
  return storageOf(kind, config && parsed(config, config.text));
}

/** Whether a restart with these files would move the storage of the runtime that runs. */
export function movesStorage(kind: RuntimeKind, files: ManagedFile[], survey: Survey): boolean {
  const driver = RUNTIMES[kind];
  const running = (survey.started.get(mainUnitOf(kind)) ?? survey.files).get(driver.config)?.text;
  const next = configIn(kind, files)?.text ?? survey.files.get(driver.config)?.text;
  return storageOf(kind, parsed(driver, running)) !== storageOf(kind, parsed(driver, next));
}

/** A repair that moves the storage back needs a drain, as a move in the spec does. */
export function withDrains(kind: RuntimeKind, findings: Finding[]): Finding[] {
  const { config, storage } = RUNTIMES[kind];
  const isMove = ({ target, disturbs }: Finding): boolean =>
    disturbs === "runtime restart" &&
    target.kind === "file" &&
    target.path === config &&
    storage.settings.test(target.setting ?? "");
  return findings.map((finding) => (isMove(finding) ? { ...finding, disturbs: "drain" } : finding));
}

/** Stops the kubelet and removes every pod, while the runtime still knows them. */
export async function removePods(connection: Connection, kind: RuntimeKind, progress: Progress): Promise<void> {
  progress.status("stopping all pods, as the runtime's storage moves");
  await connection.run("stop the kubelet", sh`systemctl stop ${KUBELET}`);
  await usingCri(connection, kind, "cannot stop its pods", progress, async (cri) => {
    await Promise.all((await cri.runningContainers()).map((id) => cri.stop(id, STOP_SECONDS)));
    for (const id of await cri.sandboxes()) await cri.removeSandbox(id);
  });
}

/** A runtime answers even where it cannot run anything, as on a file system that cannot hold an overlay. */
export function trySandbox(connection: Connection, kind: RuntimeKind, progress: Progress): Promise<void> {
  return usingCri(connection, kind, "cannot start a pod", progress, async (cri) => {
    // The CRI may answer a moment after the runtime does.
    await waitUntilClear(progress, 30, () => cri.sandboxes().then(() => undefined, messageOf));
    // The kubelet removes a pod that it does not know, and may be first.
    await cri.removeSandbox(await cri.runSandbox()).catch(() => {});
  });
}

function usingCri(
  connection: Connection,
  kind: RuntimeKind,
  what: string,
  progress: Progress,
  work: (cri: Cri) => Promise<void>,
): Promise<void> {
  const unit = mainUnitOf(kind);
  return Cri.use(connection, kind, progress.signal, work).catch((error: unknown) => {
    if (!(error instanceof CriError)) throw error;
    throw new Failure(
      `${connection.name}: ${unit} ${what}`,
      lastLines(error.message, 3),
      `see more with \`journalctl -u ${unit}\` on ${connection.name}`,
    );
  });
}
