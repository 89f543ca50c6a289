import { compareHost, differs, type Finding } from "../../drift";
import { binariesIn } from "../../host/binaries/store";
import { describeGeneration, readGeneration, WANTED_GENERATION } from "../../host/runtime/generation";
import { storageIn } from "../../host/runtime/storage";
import type { Survey } from "../../host/survey/survey";
import { compareKubeletCertificate, comparePodCertificates, hasExpiredCertificate } from "../../kubeadm/certs/expiry";
import { readCheckpoint } from "../../kubeadm/checkpoint";
import { compareGenerated, compareStaticPods, compareStrayManifests, generatedFiles } from "../../kubeadm/generated";
import { recordedRelease } from "../../kubeadm/release";
import { staticPodsOf } from "../../render/cluster-settings";
import { partIds } from "../../render/kubeadm";
import { daemonsId } from "../../render/runtime";
import type { MemberInputs } from "./inputs";
import { compareMemberFiles, restartsApiServer } from "./preparation";

/** The kubelet and what kubeadm generated, against the copies that were taken then. */
export function compareWithCopies({ node, settings }: MemberInputs, survey: Survey, units: string[] = []): Finding[] {
  const parts = partIds(settings).map(([part]) => part);
  return [
    ...compareHost(node.name, { files: generatedFiles(parts, survey), units }, survey),
    ...compareStrayManifests(node.name, parts, survey),
  ];
}

export function unregistered(node: string): Finding[] {
  return differs({ node, target: { kind: "node" }, wanted: "registered", disturbs: "kubelet restart" });
}

/** If no API server answers, the cluster resource renews a control plane's expired certificates. */
export function compareCertificates(
  { node, access }: MemberInputs,
  survey: Survey,
  hasApi: boolean,
): Record<"pods" | "kubelet", Finding[]> {
  const days = access.care.renewWithinDays;
  return {
    pods: !hasApi && hasExpiredCertificate(survey) ? [] : comparePodCertificates(node.name, survey, days),
    kubelet: compareKubeletCertificate(node.name, survey, days),
  };
}

/** A runtime whose storage moves loses all its containers, so that is drained for whatever `upgrade.drain` says. */
export function needsDrain({ daemons, storage = "", access }: MemberInputs, survey: Survey): boolean {
  const active = readGeneration(survey, "active");
  if (!active) return false;
  const isMoving = storageIn(survey.runtime, active.files) !== storage;
  return isMoving || (access.care.upgrade.drain && daemonsId(binariesIn(active.files)) !== daemons);
}

export function compareRelease({ node, settings }: MemberInputs, survey: Survey): Finding[] {
  const [found, wanted] = [recordedRelease(survey), settings.kubernetesVersion];
  return differs({ node: node.name, target: { kind: "kubernetesVersion" }, found, wanted, essential: true });
}

/** What running processes depend on. Most repairs of it wait for the rolling update. */
export function compareRunning(inputs: MemberInputs, survey: Survey, hasApi: boolean): Finding[] {
  const node = inputs.node.name;
  const active = readGeneration(survey, "active")?.id;
  return [
    ...differs({
      node,
      target: { kind: "runtimeGeneration" },
      found: describeGeneration(active, inputs.generation),
      wanted: WANTED_GENERATION,
      disturbs: needsDrain(inputs, survey) ? "drain" : "runtime restart",
      essential: true,
    }),
    ...compareGenerated(node, inputs.settings, survey),
    ...compareWithCopies(inputs, survey),
    ...compareMemberFiles(inputs, survey).filter(restartsApiServer),
    ...compareStaticPods(node, staticPodsOf(inputs.settings), survey),
    ...Object.values(compareCertificates(inputs, survey, hasApi)).flat(),
    ...differs({
      node,
      target: { kind: "lastRun" },
      found: readCheckpoint(survey) ? "interrupted" : "finished",
      wanted: "finished",
      disturbs: "kubelet restart",
      essential: true,
    }),
  ];
}
