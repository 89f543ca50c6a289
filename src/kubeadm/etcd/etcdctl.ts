import { familyOf, hostPort, lines, type Script, sh } from "../../base";
import { PKI } from "../../files/places";
import { pidsOf } from "../../host/processes";
import type { Shell } from "../../ssh/shell";

/** Defines `in_etcd`, which runs a tool of the image in this machine's etcd. That needs neither kubelet nor API. */
export const IN_ETCD = sh`etcd=$(${pidsOf(["etcd"])} | head -n 1)
[ -n "$etcd" ] || { echo "etcd is not running" >&2; exit 1; }
in_etcd() { tool=$1; shift; nsenter --target "$etcd" --mount --pid "/usr/local/bin/$tool" "$@"; }`;

export const ETCD_LOGIN = [
  "--cacert",
  `${PKI}/etcd/ca.crt`,
  "--cert",
  `${PKI}/etcd/peer.crt`,
  "--key",
  `${PKI}/etcd/peer.key`,
];
export const etcdUrl = (address: string): string => `https://${hostPort(address, 2379)}`;
/** The address that a machine's own API server uses, so no firewall is in the way. */
export const loopbackFor = (address: string): string => (familyOf(address) === 6 ? "::1" : "127.0.0.1");

export const etcdctl = (address: string, ...args: string[]): Script =>
  sh`in_etcd etcdctl ${ETCD_LOGIN} --endpoints ${etcdUrl(address)} ${args}`;

/** Asks a machine's own etcd. */
export const askEtcdAt = (address: string, ...args: string[]): Script =>
  lines(IN_ETCD, etcdctl(loopbackFor(address), ...args));
export const askEtcd = ({ host }: Shell, ...args: string[]): Script => askEtcdAt(host.address, ...args);
