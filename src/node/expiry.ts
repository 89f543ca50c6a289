import { X509Certificate } from "node:crypto";
import type { Disturbance, Finding, Notice } from "./finding";
import { credentialsIn } from "./kubeconfig";
import { ADMIN_KUBECONFIG, KUBELET_CERTIFICATE, PKI, POD_KUBECONFIGS } from "./places";
import type { Survey } from "./survey";

export const DAY_MS = 86_400_000;
/** Those that `kubeadm certs renew` knows. */
const LEAVES = [
  ...["apiserver", "apiserver-kubelet-client", "apiserver-etcd-client", "front-proxy-client"],
  ...["etcd/server", "etcd/peer", "etcd/healthcheck-client"],
].map((name) => `${PKI}/${name}.crt`);

function validityOf(certificate: string | undefined): { from: number; to: number } | undefined {
  try {
    const { validFrom, validTo } = new X509Certificate(certificate ?? "");
    return { from: Date.parse(validFrom), to: Date.parse(validTo) };
  } catch {
    return undefined;
  }
}

/** With no `days`, whether it has expired. */
export function endsWithin(certificate: string | undefined, days: number = 0): boolean {
  return (validityOf(certificate)?.to ?? Number.POSITIVE_INFINITY) - Date.now() <= days * DAY_MS;
}

export function compareExpiry(
  node: string,
  name: string,
  certificate: string | undefined,
  days: number,
  disturbs: Disturbance,
): Finding[] {
  const end = new Date(validityOf(certificate)?.to ?? 0).toISOString().slice(0, 10);
  const found = `${endsWithin(certificate) ? "expired" : "expires"} on ${end}`;
  const wanted = `more than ${days} days left`;
  return endsWithin(certificate, days) ? [{ node, subject: `certificate ${name}`, found, wanted, disturbs }] : [];
}

export const adminCertificate = ({ files }: Survey): string | undefined =>
  credentialsIn(files.get(ADMIN_KUBECONFIG)?.text)?.certificate;

function podCertificates({ files }: Survey): [path: string, certificate: string | undefined][] {
  return [
    ...LEAVES.map((path): [string, string | undefined] => [path, files.get(path)?.text]),
    ...POD_KUBECONFIGS.map((path): [string, string | undefined] => [
      path,
      credentialsIn(files.get(path)?.text)?.certificate,
    ]),
  ];
}

/** Such a control plane is down already, and may be the one that the others need for their quorum. */
export const hasLapsed = (survey: Survey): boolean => podCertificates(survey).some(([, each]) => endsWithin(each));

export function comparePodCertificates(node: string, survey: Survey, days: number): Finding[] {
  return podCertificates(survey).flatMap(([path, each]) => compareExpiry(node, path, each, days, "API server restart"));
}

/** A kubelet renews its own with a tenth of its life left at the latest, so only one that has failed to is a finding. */
export function compareKubeletCertificate(node: string, { kubeletCertificate }: Survey, days: number): Finding[] {
  const { from = 0, to = 0 } = validityOf(kubeletCertificate) ?? {};
  const isLate = endsWithin(kubeletCertificate, Math.max(0, (to - from) / 10 / DAY_MS));
  return isLate ? compareExpiry(node, KUBELET_CERTIFICATE, kubeletCertificate, days, "kubelet restart") : [];
}

export function noticeAuthorities(node: string, { files }: Survey, days: number): Notice[] {
  const fix = "kubeadm cannot renew a CA; follow Kubernetes' manual rotation of CA certificates";
  return [...files]
    .filter(([path]) => path.startsWith(`${PKI}/`) && path.endsWith("ca.crt"))
    .flatMap(([path, { text }]) => compareExpiry(node, path, text, days, "nothing"))
    .map(({ disturbs: _disturbs, ...finding }) => ({ ...finding, fix }));
}
