import { compareHost } from "../node/compare";
import { compareKubeletCertificate, comparePodCertificates, hasLapsed } from "../node/expiry";
import { differs, type Finding } from "../node/finding";
import { compareGenerated, compareStrayManifests, generatedFiles } from "../node/generated";
import { readGeneration } from "../node/generation";
import { programsIn } from "../node/programs";
import { recordedRelease } from "../node/release";
import type { Survey } from "../node/survey";
import { partIds } from "../render/kubeadm";
import { daemonsId } from "../render/runtime";
import type { MemberInputs } from "./member-inputs";

/** The kubelet and what kubeadm generated, against the copies that were taken then. */
export function compareWithCopies({ node, settings }: MemberInputs, survey: Survey, units: string[] = []): Finding[] {
  const parts = partIds(settings).map(([part]) => part);
  return [
    ...compareHost(node.name, { files: generatedFiles(parts, survey), units }, survey),
    ...compareStrayManifests(node.name, parts, survey),
  ];
}

export function unregistered(node: string): Finding[] {
  return differs({ node, subject: "its Node", wanted: "registered", disturbs: "kubelet restart" });
}

/** Those of a control plane that has lapsed are the cluster resource's to renew. */
export function compareCertificates(
  { node, access }: MemberInputs,
  survey: Survey,
): Record<"pods" | "kubelet", Finding[]> {
  const days = access.care.renewWithinDays;
  return {
    pods: hasLapsed(survey) ? [] : comparePodCertificates(node.name, survey, days),
    kubelet: compareKubeletCertificate(node.name, survey, days),
  };
}

export function needsDrain({ daemons, access }: MemberInputs, survey: Survey): boolean {
  const active = readGeneration(survey, "active");
  return access.care.upgrade.drain && active !== undefined && daemonsId(programsIn(active.files)) !== daemons;
}

export function compareRelease({ node, settings }: MemberInputs, survey: Survey): Finding[] {
  const [found, wanted] = [recordedRelease(survey), settings.kubernetesVersion];
  return differs({ node: node.name, subject: "its version of Kubernetes", found, wanted, essential: true });
}

/** What running programs depend on, so that most repairs of it wait for the node's turn. */
export function compareRunning(inputs: MemberInputs, survey: Survey): Finding[] {
  const node = inputs.node.name;
  const active = readGeneration(survey, "active")?.id;
  return [
    ...differs({
      node,
      subject: "the active runtime generation",
      found: active,
      wanted: inputs.generation,
      disturbs: needsDrain(inputs, survey) ? "drain" : "runtime restart",
      essential: true,
    }),
    ...compareGenerated(node, inputs.settings, survey),
    ...compareWithCopies(inputs, survey),
    ...Object.values(compareCertificates(inputs, survey)).flat(),
  ];
}
