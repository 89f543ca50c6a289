import type { TextFile } from "../../../files/managed";
import { OS_WATCHED } from "../../../files/places";
import {
  authorityFile,
  type Block,
  hasDropIn,
  hostsBlock,
  kernelFiles,
  TIME_DAEMONS,
  type TimeDaemon,
  timeConfig,
  unitAt,
  userFile,
} from "../../../render/os";
import { unitsOf } from "../../../runtime/drivers";
import type { OsSettings } from "../../../spec/file/os";
import { isStaticPod } from "../../../spec/names";
import { readStamp } from "../../stamp";
import type { Survey } from "../../survey/survey";
import { systemOf } from "../systems";
import { readOsRecord } from "./record";
import { type OsState, osState, type Watched } from "./state";

/** What an `os` comes to on one machine. */
export interface WantedOs {
  files: TextFile[];
  /** Those of `files` that are in the trust store, each with a line by which it is found there. */
  authorities: Map<string, string>;
  blocks: Block[];
  /** Enabled and running. */
  units: string[];
}

/** The one that runs, or else the first that is installed. */
function timeDaemonOn(state: OsState): TimeDaemon | undefined {
  const installed = TIME_DAEMONS.filter(
    (each) => state.unit(each.unit)?.exists && (hasDropIn(each) || state.path(each.config)?.type !== "missing"),
  );
  return installed.find(({ unit }) => state.unit(unit)?.state === "active") ?? installed[0];
}

/** The last whole line of a certificate is part of its signature, which no other has. */
const markOf = (pem: string): string => pem.match(/^[\w+/]{64}$/gm)?.at(-1) ?? "";

export function wantedOs(os: OsSettings, survey: Survey): WantedOs {
  const store = systemOf(survey)?.trustStore;
  // A runtime reads the system's CAs only once.
  const restarts = readStamp(survey, "runtime") ? unitsOf(survey.runtime) : [];
  const authorities = store ? os.trustedCas.map((pem) => ({ ...authorityFile(pem, store), restarts })) : [];
  const daemon = os.timeServers && timeDaemonOn(osState.of(survey));
  const time = daemon && timeConfig(os.timeServers ?? [], daemon);
  return {
    files: [
      ...kernelFiles(os),
      ...Object.entries(os.files).map(([path, file]) => userFile(path, file)),
      ...authorities,
      ...(time?.files ?? []),
    ],
    authorities: new Map(authorities.map(({ path, text }) => [path, markOf(text)])),
    blocks: [...hostsBlock(os), ...(time?.blocks ?? [])],
    units: daemon ? [daemon.unit] : [],
  };
}

const each = (kind: string, names: Iterable<string>): Watched[] =>
  [...names].map((name) => `${kind} ${name}` as Watched);
const unitsIn = (holders: { restarts?: string[] }[]): Watched[] =>
  each(
    "unit",
    holders.flatMap(({ restarts = [] }) => restarts.filter((name) => !isStaticPod(name))),
  );

/** What must be looked at to compare a machine with `os`. It does not depend on what is found there. */
export function watchedFor(os: OsSettings, survey: Survey): Watched[] {
  const { files, authorities, blocks } = wantedOs({ ...os, timeServers: undefined }, survey);
  const own = Object.values(os.files);
  const daemons = os.timeServers ? TIME_DAEMONS : [];
  const all: Watched[] = [
    ...files.map(({ path, secret }): Watched => `${secret ? "secret" : "file"} ${path}`),
    ...blocks.map(({ path }): Watched => `shared ${path}`),
    ...daemons.flatMap(({ unit, config }): Watched[] => [`unit ${unit}`, `shared ${config}`]),
    ...each("sysctl", Object.keys(os.sysctls)),
    ...each("module", os.modules),
    ...each("trusted", authorities.values()),
    ...each("tool", authorities.size > 0 ? (systemOf(survey)?.trustStore.command.slice(0, 1) ?? []) : []),
    ...own.flatMap(({ owner, group }): Watched[] => [`user ${owner}`, `group ${group}`]),
    ...unitsIn(own),
    ...each(
      "unit",
      Object.keys(os.files).flatMap((path) => unitAt(path) ?? []),
    ),
  ];
  return [...new Set(all)].filter((entry) => !/^(user|group) (root|\d+)$/.test(entry)).sort();
}

/** The same, and what must be looked at to put back all that has left `os`. */
export function allWatched(os: OsSettings, survey: Survey): Watched[] {
  const { blocks = {}, units = {} } = readOsRecord(survey) ?? {};
  const listed = (survey.files.get(OS_WATCHED)?.text ?? "").split("\n").filter(Boolean) as Watched[];
  const earlier = [...listed, ...each("shared", Object.keys(blocks)), ...each("unit", Object.keys(units))];
  return [...new Set([...watchedFor(os, survey), ...earlier])];
}
