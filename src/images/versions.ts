import { Failure } from "../spec/failure";
import { KUBERNETES_MINORS } from "../spec/names";
import type { CoreRole } from "../spec/schema";

interface Row {
  minor: number;
  /** The first patch release that the row covers. */
  from: number;
  pause: string;
  etcd: string;
  coredns: string;
}

/** The tags that are compiled into kubeadm. They can change in a patch release. */
const ROWS: Row[] = [
  { minor: 31, from: 0, pause: "3.10", etcd: "3.5.15-0", coredns: "v1.11.1" },
  { minor: 31, from: 1, pause: "3.10", etcd: "3.5.15-0", coredns: "v1.11.3" },
  { minor: 31, from: 14, pause: "3.10", etcd: "3.5.24-0", coredns: "v1.11.3" },
  { minor: 32, from: 0, pause: "3.10", etcd: "3.5.16-0", coredns: "v1.11.3" },
  { minor: 32, from: 10, pause: "3.10", etcd: "3.5.24-0", coredns: "v1.11.3" },
  { minor: 33, from: 0, pause: "3.10", etcd: "3.5.21-0", coredns: "v1.12.0" },
  { minor: 33, from: 6, pause: "3.10", etcd: "3.5.24-0", coredns: "v1.12.0" },
  { minor: 34, from: 0, pause: "3.10.1", etcd: "3.6.4-0", coredns: "v1.12.1" },
  { minor: 34, from: 2, pause: "3.10.1", etcd: "3.6.5-0", coredns: "v1.12.1" },
];

export function defaultTag(role: CoreRole, kubernetesVersion: string): string {
  if (role !== "pause" && role !== "etcd" && role !== "coredns") return `v${kubernetesVersion}`;
  const [, minor, patch = 0] = kubernetesVersion.split(".").map(Number);
  const row = ROWS.findLast((candidate) => candidate.minor === minor && candidate.from <= patch);
  if (row) return row[role];
  const { oldest, newest } = KUBERNETES_MINORS;
  throw new Failure(
    `no image list for Kubernetes ${kubernetesVersion}`,
    `this release supports 1.${oldest} to 1.${newest}`,
  );
}
