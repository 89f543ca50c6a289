import { Failure, NEWEST_MINOR, OLDEST_MINOR } from "../base";
import type { LISTED_ROLES } from "../spec/names";

export type ListedRole = (typeof LISTED_ROLES)[number];

/** A version of Kubernetes, with the tags that its kubeadm asks for. */
export interface Release {
  version: string;
  tags: Record<ListedRole, string>;
  /** The table is a guess until a node's kubeadm confirms it. */
  listedBy: "kubeadm" | "table";
  /** The intermediate etcd tag for an upgrade from the previous lock. */
  etcdVia?: string;
}

interface Row extends Record<ListedRole, string> {
  minor: number;
  /** The first patch release that the row covers. */
  from: number;
}

/** The tags that are compiled into kubeadm. They can change in a patch release. */
const ROWS: [Row, ...Row[]] = [
  { minor: 31, from: 0, pause: "3.10", etcd: "3.5.15-0", coredns: "v1.11.1" },
  { minor: 31, from: 1, pause: "3.10", etcd: "3.5.15-0", coredns: "v1.11.3" },
  { minor: 31, from: 14, pause: "3.10", etcd: "3.5.24-0", coredns: "v1.11.3" },
  { minor: 32, from: 0, pause: "3.10", etcd: "3.5.16-0", coredns: "v1.11.3" },
  { minor: 32, from: 10, pause: "3.10", etcd: "3.5.24-0", coredns: "v1.11.3" },
  { minor: 33, from: 0, pause: "3.10", etcd: "3.5.21-0", coredns: "v1.12.0" },
  { minor: 33, from: 6, pause: "3.10", etcd: "3.5.24-0", coredns: "v1.12.0" },
  { minor: 34, from: 0, pause: "3.10.1", etcd: "3.6.4-0", coredns: "v1.12.1" },
  { minor: 34, from: 2, pause: "3.10.1", etcd: "3.6.5-0", coredns: "v1.12.1" },
  { minor: 35, from: 0, pause: "3.10.1", etcd: "3.6.6-0", coredns: "v1.13.1" },
  { minor: 36, from: 0, pause: "3.10.2", etcd: "3.6.8-0", coredns: "v1.14.2" },
  { minor: 37, from: 0, pause: "3.10.2", etcd: "3.7.0-0", coredns: "v1.14.6" },
];

/** What the lock says of this version, or else the table. */
export function releaseOf(version: string, locked?: Release): Release {
  if (locked?.version === version) return locked;
  const [, minor = 0, patch = 0] = version.split(".").map(Number);
  if (minor > NEWEST_MINOR)
    throw new Failure(
      `the images of Kubernetes ${version} are not known`,
      `this release of Airlock supports 1.${OLDEST_MINOR} to 1.${NEWEST_MINOR}, and no lock has the list from that version's own kubeadm`,
      "update Airlock; or run `airlock bundle create` on a Linux machine of the nodes' architecture, which can run that kubeadm",
    );
  const { pause, etcd, coredns } =
    ROWS.findLast((row) => row.minor < minor || (row.minor === minor && row.from <= patch)) ?? ROWS[0];
  return { version, tags: { pause, etcd, coredns }, listedBy: "table" };
}

/** Reads what `kubeadm config images list` prints. */
export function listedTags(listing: string): Release["tags"] | undefined {
  const tagOf = (role: ListedRole): string | undefined => new RegExp(`/${role}:([\\w.-]+)$`, "m").exec(listing)?.[1];
  const [pause, etcd, coredns] = [tagOf("pause"), tagOf("etcd"), tagOf("coredns")];
  return pause && etcd && coredns ? { pause, etcd, coredns } : undefined;
}

/** For an image of etcd that has no program to restore with. */
export const RESTORE_FIX =
  "set images.overrides.etcd.tag to 3.6.5-0 or later, which has etcdutl, and make the bundle again";
