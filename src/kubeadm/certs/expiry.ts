import { certificateIn, Failure } from "../../base";
import type { Fact } from "../../drift";
import { type Disruption, type Finding, finding, type Notice } from "../../drift";
import { ADMIN_KUBECONFIG, CLUSTER_CA, KUBELET_CERTIFICATE, PKI, POD_KUBECONFIGS } from "../../files/places";
import type { Survey } from "../../host/survey/survey";
import { credentialsIn } from "../../kube/kubeconfig";

export const DAY_MS = 86_400_000;
/** The certificates that `kubeadm certs renew` knows. */
const LEAVES = [
  ...["apiserver", "apiserver-kubelet-client", "apiserver-etcd-client", "front-proxy-client"],
  ...["etcd/server", "etcd/peer", "etcd/healthcheck-client"],
].map((name) => `${PKI}/${name}.crt`);

export function validityOf(certificate: string | undefined): { from: number; to: number } | undefined {
  const found = certificateIn(certificate ?? "");
  return found && { from: Date.parse(found.validFrom), to: Date.parse(found.validTo) };
}

/** A machine's certificates are judged by its own clock, as its programs judge them. */
export type Clock = Pick<Survey, "clockOffset">;
/** The clock of the machine that runs Pulumi. */
export const OWN_CLOCK: Clock = { clockOffset: 0 };

export const timeOn = ({ clockOffset }: Clock): number => Date.now() + clockOffset * 1000;

/** With no `days`, whether it has expired. */
export function endsWithin(certificate: string | undefined, clock: Clock, days: number = 0): boolean {
  return (validityOf(certificate)?.to ?? Number.POSITIVE_INFINITY) - timeOn(clock) <= days * DAY_MS;
}

export const startsLater = (certificate: string, clock: Clock): boolean =>
  (validityOf(certificate)?.from ?? 0) > timeOn(clock);

export function compareExpiry(
  node: string,
  name: string,
  certificate: string | undefined,
  days: number,
  disturbs: Disruption,
  clock: Clock = OWN_CLOCK,
): Finding[] {
  const end = new Date(validityOf(certificate)?.to ?? 0).toISOString().slice(0, 10);
  const found = `${endsWithin(certificate, clock) ? "expired" : "expires"} on ${end}`;
  const wanted = `more than ${days} days left`;
  return endsWithin(certificate, clock, days)
    ? [finding({ node, target: { kind: "certificate", name }, found, wanted, disturbs })]
    : [];
}

function clocksDiffer(what: string, clock: Clock): Failure {
  const [there, here] = [clock, OWN_CLOCK].map((each) => new Date(timeOn(each)).toISOString().slice(0, 10));
  return new Failure(
    what,
    `its clock says ${there}, and that of the machine which runs Pulumi says ${here}`,
    "set the one that is wrong, then run pulumi up again",
  );
}

/** The mirror's certificate is made on the machine that runs Pulumi. */
export function refuseEarlyCertificate(node: string, certificate: string, clock: Clock): Failure[] {
  return startsLater(certificate, clock)
    ? [clocksDiffer(`${node}: its new certificate would not be valid there yet`, clock)]
    : [];
}

export const adminCertificate = ({ files }: Survey): string | undefined =>
  credentialsIn(files.get(ADMIN_KUBECONFIG)?.text)?.certificate;

type CertificateAt = [path: string, certificate: string | undefined];

function podCertificates({ files }: Survey): CertificateAt[] {
  return [
    ...LEAVES.map((path): CertificateAt => [path, files.get(path)?.text]),
    ...POD_KUBECONFIGS.map((path): CertificateAt => [path, credentialsIn(files.get(path)?.text)?.certificate]),
  ];
}

export function certificateFact(node: string, name: string, certificate: string | undefined): Fact[] {
  const { to } = validityOf(certificate) ?? {};
  return to ? [{ kind: "certificate", node, name, expires: new Date(to).toISOString() }] : [];
}

/** A kubelet renews its own certificate, so that is not among them. */
export function certificateFacts(node: string, survey: Survey): Fact[] {
  const own: CertificateAt[] = [
    [ADMIN_KUBECONFIG, adminCertificate(survey)],
    [CLUSTER_CA, survey.files.get(CLUSTER_CA)?.text],
  ];
  return [...podCertificates(survey), ...own].flatMap(([path, each]) => certificateFact(node, path, each));
}

export function hasExpiredCertificate(survey: Survey, clock: Clock = survey): boolean {
  return podCertificates(survey).some(([, each]) => endsWithin(each, clock));
}

/** Certificates that are made under a clock that is far ahead are not valid once it is set. */
export function refuseWrongClock(node: string, survey: Survey): Failure[] {
  const isInDoubt =
    hasExpiredCertificate(survey) && !hasExpiredCertificate(survey, OWN_CLOCK) && survey.clockOffset * 1000 > DAY_MS;
  return isInDoubt
    ? [
        clocksDiffer(
          `${node}: its certificates are not renewed, as only its own clock says that they have expired`,
          survey,
        ),
      ]
    : [];
}

export function comparePodCertificates(node: string, survey: Survey, days: number): Finding[] {
  return podCertificates(survey).flatMap(([path, each]) =>
    compareExpiry(node, path, each, days, "API server restart", survey),
  );
}

/** A kubelet renews its own certificate before the last tenth of its life, so only a missed renewal is a finding. */
export function compareKubeletCertificate(node: string, survey: Survey, days: number): Finding[] {
  const { kubeletCertificate } = survey;
  const { from = 0, to = 0 } = validityOf(kubeletCertificate) ?? {};
  const isLate = endsWithin(kubeletCertificate, survey, Math.max(0, (to - from) / 10 / DAY_MS));
  return isLate ? compareExpiry(node, KUBELET_CERTIFICATE, kubeletCertificate, days, "kubelet restart", survey) : [];
}

export function noticeAuthorities(node: string, survey: Survey, days: number): Notice[] {
  const fix = "kubeadm cannot renew a CA; follow Kubernetes' manual rotation of CA certificates";
  return [...survey.files]
    .filter(([path]) => path.startsWith(`${PKI}/`) && path.endsWith("ca.crt"))
    .flatMap(([path, { text }]) => compareExpiry(node, path, text, days, "nothing", survey))
    .map(({ disturbs: _disturbs, ...finding }) => ({ ...finding, fix }));
}
