import { type Failure, hasUnknown } from "../../base";
import { differs, type Finding, type Notice, notice } from "../../drift";
import { OS_RECORD, OS_WATCHED } from "../../files/places";
import { isJoined } from "../../host/membership";
import { isChangeUnfinished } from "../../host/os/settings/checkpoint";
import { compareOs } from "../../host/os/settings/compare";
import { listOf, readOsRecord } from "../../host/os/settings/record";
import { noticeExpiredCas, refuseOs } from "../../host/os/settings/refusals";
import { DESCRIBE, OS_SECTION, osState, type Watched } from "../../host/os/settings/state";
import { allWatched } from "../../host/os/settings/wanted";
import type { HostRole } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import type { Observer } from "../../run/run";
import { NO_OS, type OsSettings } from "../../spec/file/os";
import type { Host } from "../../ssh/host";
import type { Shell } from "../../ssh/shell";

// A machine has one `os`, and up to three resources that may bring one. The narrowest of them manages it: the worker of a
// pool that has an `os`, or else the node's runtime, or else the mirror.

export interface OsRequest {
  role: HostRole;
  os?: OsSettings;
  /** For a member: whether its pool has an `os`. If not, it only hands the machine back to the runtime's resource. */
  isPooled?: boolean;
}

export function manages({ role, os, isPooled }: OsRequest, survey: Survey): boolean {
  const owner = readOsRecord(survey)?.owner;
  if (owner === role) return true;
  if (role === "member") return isPooled === true && os !== undefined;
  if (role === "runtime" && owner === "member") return !isJoined(survey);
  // A first change that was cut short has left no record.
  if (owner === undefined) return os !== undefined || isChangeUnfinished(survey);
  return role === "runtime" && os !== undefined;
}

export const ownerFor = ({ role, isPooled }: OsRequest): HostRole =>
  role === "member" && !isPooled ? "runtime" : role;

const isSeen = ({ os = NO_OS }: OsRequest, survey: Survey): boolean =>
  osState.of(survey).covers(allWatched(os, survey));

/** Adds to a survey what is not yet on the machine's list. */
export async function lookAt(connection: Shell, watched: Watched[], survey: Survey): Promise<Survey> {
  if (osState.of(survey).covers(watched)) return survey;
  const answer = await connection.run("look at what its os names", DESCRIBE, { input: listOf(watched) });
  return { ...survey, section: (name) => (name === OS_SECTION ? answer : survey.section(name)) };
}

/** The survey of a machine, with all that its `os` is about. A reviewer's login runs the survey alone. */
export async function surveyWithOs(host: Host, request: OsRequest, look: Observer): Promise<Survey> {
  const survey = await look.survey(host);
  if (hasUnknown(request) || look.run.options.reviewerKeyFile || !manages(request, survey)) return survey;
  return lookAt(look.run.connect(host), allWatched(request.os ?? NO_OS, survey), survey);
}

export function compareManagedOs(node: string, request: OsRequest, survey: Survey): Finding[] {
  if (!manages(request, survey)) return [];
  const unsettled = (path: string, found: string, wanted: string): Finding[] =>
    differs({ node, target: { kind: "file", path }, found, wanted, essential: true });
  if (isChangeUnfinished(survey)) return unsettled(OS_RECORD, "in the middle of a change", "up to date");
  if (!isSeen(request, survey)) return unsettled(OS_WATCHED, "outdated", "up to date");
  return compareOs(node, ownerFor(request), request.os ?? NO_OS, survey);
}

export function noticeManagedOs(node: string, request: OsRequest, survey: Survey): Notice[] {
  if (!request.os) return [];
  if (manages(request, survey)) return noticeExpiredCas(node, request.os, survey);
  if (request.role !== "registry") return [];
  const fix = "the machine is a node too, so move the mirror's os to that node";
  return [
    notice({ node, target: { kind: "file", path: OS_RECORD }, found: "the node's os", wanted: "the mirror's", fix }),
  ];
}

export function refuseManagedOs(
  node: string,
  request: OsRequest,
  survey: Survey,
  awaitsPackages: boolean = false,
): Failure[] {
  return request.os && manages(request, survey) && isSeen(request, survey)
    ? refuseOs(node, request.os, survey, awaitsPackages)
    : [];
}
