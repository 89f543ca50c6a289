import { minorOf, type Script, versionIn } from "../base";
import { GENERATED } from "../files/places";
import { readRecord, writeRecord } from "../host/records";
import { containerOn } from "../host/survey/kubeadm-files";
import type { Survey } from "../host/survey/survey";
import type { KubeadmPart } from "../render/kubeadm";

export const RELEASE_RECORD = `${GENERATED}/release/record.json`;

/** Written only when the node is healthy on that version, so it tells a finished upgrade from one that has begun. */
export const writeRelease = (version: string): Script => writeRecord(RELEASE_RECORD, { version });

export const recordedRelease = (survey: Survey): string | undefined =>
  readRecord<{ version: string }>(survey, RELEASE_RECORD)?.version;

/** As the tag in a static pod's manifest has it. */
export function versionOfPod(survey: Survey, part: KubeadmPart): string | undefined {
  const image = containerOn(survey, part)?.image;
  return versionIn(/:[^:/@]+(?=@|$)/.exec(image ?? "")?.[0]);
}

/** A control plane's version of Kubernetes. */
export const releaseOn = (survey: Survey): string | undefined =>
  recordedRelease(survey) ?? versionOfPod(survey, "kube-apiserver");

/** Whether a node has yet to go to the minor of this version. */
export const isLeavingMinor = (survey: Survey, version: string): boolean =>
  minorOf(recordedRelease(survey) ?? version) < minorOf(version);
