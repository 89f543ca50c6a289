import { hostPort } from "../spec/addresses";
import type { Api } from "./api";
import { PKI } from "./places";

interface EtcdMember {
  /** Hexadecimal, as etcdctl takes it. */
  id: string;
  address: string;
}

function etcdctl(api: Api, address: string, ...args: string[]): string[] {
  const tls = ["--cacert", `${PKI}/etcd/ca.crt`, "--cert", `${PKI}/etcd/peer.crt`, "--key", `${PKI}/etcd/peer.key`];
  return [
    "exec",
    `etcd-${api.connection.name}`,
    "--",
    "etcdctl",
    ...tls,
    "--endpoints",
    `https://${hostPort(address, 2379)}`,
    ...args,
  ];
}

async function members(api: Api): Promise<EtcdMember[]> {
  const listed = await api.run("list the members of etcd", etcdctl(api, api.connection.host.address, "member", "list"));
  return [...listed.matchAll(/^([0-9a-f]+), [^,]*, [^,]*, https:\/\/\[?([\da-f.:]+)\]?:\d+/gm)].map(
    ([, id = "", address = ""]) => ({
      id,
      address,
    }),
  );
}

/** etcd refuses this by itself where it would lose its quorum. */
async function remove(api: Api, { id, address }: EtcdMember): Promise<void> {
  await api.run(`remove ${address} from etcd`, etcdctl(api, api.connection.host.address, "member", "remove", id));
}

export async function removeEtcdMember(api: Api, address: string): Promise<void> {
  for (const member of await members(api)) if (member.address === address) await remove(api, member);
}

/** Clears the way for an empty machine: an earlier member at its address, and dead members that the roster omits. */
export async function evictBeforeJoin(api: Api, joiner: string, roster: string[]): Promise<void> {
  for (const member of await members(api)) {
    const isDead = async (): Promise<boolean> =>
      (await api.attempt(etcdctl(api, member.address, "endpoint", "health"))).code !== 0;
    if (member.address === joiner || (!roster.includes(member.address) && (await isDead()))) await remove(api, member);
  }
}
