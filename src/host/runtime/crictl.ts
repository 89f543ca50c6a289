import { lines, type Script, sh } from "../../base";
import { compareFile, differs, type Finding, unwanted } from "../../drift";
import { type Binary, type BinaryFile, type ManagedFile, yamlFile } from "../../files/managed";
import { BIN, CRICTL_CONFIG, GENERATIONS, ORIGINALS } from "../../files/places";
import { criSocket, type RuntimeKind } from "../../runtime/drivers";
import type { Shell } from "../../ssh/shell";
import { readRecord, writeRecord } from "../records";
import type { Survey } from "../survey/survey";
import { putBackOriginals, saveOriginals } from "./originals";

// No daemon depends on crictl, so it is no part of a generation, and changes with nothing restarted.

const CRICTL = `${BIN}/crictl`;
/** While it exists, crictl and its config are Airlock's, and what the machine had before is among the originals. */
const RECORD = `${GENERATIONS}/crictl.json`;

interface CrictlSettings {
  kind: RuntimeKind;
  /** Absent if the lock has none. */
  crictl?: Binary;
}

export function crictlFiles({ kind, crictl }: CrictlSettings): ManagedFile[] {
  if (!crictl) return [];
  const endpoints = { "runtime-endpoint": criSocket(kind), "image-endpoint": criSocket(kind) };
  // Settings such as `timeout` and `debug` are the administrator's.
  return [{ ...crictl, mode: "755" }, yamlFile(CRICTL_CONFIG, [endpoints], { shared: true })];
}

/** The crictl whose spare copy the node's store must keep. */
export function recordedCrictl(survey: Survey): BinaryFile[] {
  const digest = readRecord<{ digest: string }>(survey, RECORD)?.digest;
  return digest ? [{ path: CRICTL, digest, mode: "755" }] : [];
}

const PATHS = [CRICTL, CRICTL_CONFIG];
const KEEP_ORIGINALS = lines(
  sh`rm -f ${PATHS.map((path) => ORIGINALS + path)}`,
  saveOriginals(PATHS),
  sh`sync -f ${ORIGINALS}`,
);

/** Puts back what the machine had. A machine to which Airlock never brought crictl keeps what it has. */
export const REMOVE_CRICTL: Script = sh`if [ -f ${RECORD} ]; then
  rm -f ${PATHS}
  ${putBackOriginals(PATHS)}
  rm ${RECORD}
fi`;

export function compareCrictl(node: string, settings: CrictlSettings, survey: Survey): Finding[] {
  const isRecorded = survey.files.has(RECORD);
  if (!settings.crictl)
    return isRecorded ? [unwanted(node, { kind: "file", path: CRICTL }, { run: REMOVE_CRICTL })] : [];
  const found = isRecorded ? "present" : undefined;
  return [
    ...differs({ node, target: { kind: "file", path: RECORD }, found, wanted: "present", essential: true }),
    ...crictlFiles(settings).flatMap((file) => compareFile(node, file, survey)),
  ];
}

/** Comes before crictl's files are written. */
export async function recordCrictl(connection: Shell, { crictl }: CrictlSettings, survey: Survey): Promise<void> {
  if (!crictl || recordedCrictl(survey)[0]?.digest === crictl.digest) return;
  const script = lines(!survey.files.has(RECORD) && KEEP_ORIGINALS, writeRecord(RECORD, { digest: crictl.digest }));
  await connection.run("back up its own crictl", script);
}
