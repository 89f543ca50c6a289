import { X509Certificate } from "node:crypto";
import { posix } from "node:path";
import { cached, certificateIn, orUndefined, sha256 } from "../../base";
import { yamlDocuments } from "../../files/formats";
import * as at from "../../files/places";
import { GENERATED, KUBELET_KUBECONFIG, MANIFESTS } from "../../files/places";
import type { Container, Pod } from "../../kube/objects";
import type { KubeadmPart } from "../../render/kubeadm";
import { flagsOfContainer } from "./static-pods";
import type { Survey } from "./survey";

export const KUBELET_PART = "kubeletconfiguration";

export const manifestPath = (part: KubeadmPart): string => `${MANIFESTS}/${part}.yaml`;
export const copyOf = (part: KubeadmPart, path: string): string => `${GENERATED}/${part}/${posix.basename(path)}`;

/** Whether kubeadm has made this machine a node, and no reset of ours has followed. */
export function hasGenerated(survey: Survey): boolean {
  return survey.files.has(copyOf(KUBELET_PART, KUBELET_KUBECONFIG));
}

/** The main container of a static pod's manifest. */
export function containerIn(manifest: string | undefined): Container | undefined {
  return orUndefined(() => (yamlDocuments(manifest ?? "")[0] as Pod).spec.containers[0]);
}

export function flagsOf(survey: Survey, part: KubeadmPart): Map<string, string> {
  return flagsOfContainer(containerOn(survey, part));
}

/** The folder of the host that a static pod has at each of its mount points. */
export function mountsOf(survey: Survey, part: KubeadmPart): Map<string, string> {
  const text = manifestOn(survey, part);
  const { volumeMounts = [] } = containerIn(text) ?? {};
  const { volumes = [] } = volumeMounts.length > 0 ? (yamlDocuments(text ?? "")[0] as Pod).spec : {};
  const pathOf = (name: string): string => volumes.find((each) => each.name === name)?.hostPath?.path ?? "no folder";
  return new Map(volumeMounts.map(({ name, mountPath }) => [mountPath, pathOf(name).replace(/(?<=.)\/$/, "")]));
}

export function nodeNameOn({ kubeletCertificate }: Survey): string | undefined {
  return /CN=system:node:(.*)/.exec(certificateIn(kubeletCertificate)?.subject ?? "")?.[1];
}

export const manifestOn = ({ files }: Survey, part: KubeadmPart): string | undefined =>
  files.get(manifestPath(part))?.text;

/** The main container of a static pod. */
export const containerOn = (survey: Survey, part: KubeadmPart): Container | undefined =>
  containerIn(manifestOn(survey, part));

const pinOf = cached((ca): string | undefined =>
  orUndefined(() => sha256(new X509Certificate(ca).publicKey.export({ type: "spki", format: "der" }))),
);

/** A cluster is known by its CA's public key, in the form that kubeadm pins. */
export function identityOf(survey: Survey): string | undefined {
  return pinOf(survey.files.get(at.CLUSTER_CA)?.text ?? "");
}

export const hasEtcd = (survey: Survey): boolean => survey.files.has(manifestPath("etcd"));
