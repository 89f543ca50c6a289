import { type Script, sh } from "../render/shell";
import { hostPort } from "../spec/addresses";
import { Failure, lastLines } from "../spec/failure";
import type { Connection } from "../ssh/connection";
import { PKI } from "./places";
import { pidsOf } from "./processes";
import { type Progress, waitUntilClear } from "./progress";

/** etcd takes no change of members within seconds of losing one, or of an election. */
const SETTLE_SECONDS = 30;

interface EtcdMember {
  /** Hexadecimal, as etcdctl takes it. */
  id: string;
  address: string;
}

/** Defines `in_etcd`, which runs a tool of the image in this machine's etcd. That needs neither kubelet nor API. */
export const IN_ETCD = sh`etcd=$(${pidsOf(["etcd"])} | head -n 1)
[ -n "$etcd" ] || { echo "etcd is not running" >&2; exit 1; }
in_etcd() { tool=$1; shift; nsenter --target "$etcd" --mount --pid "/usr/local/bin/$tool" "$@"; }`;

/** Needs `IN_ETCD` before it. */
export function etcdctl(address: string, ...args: string[]): Script {
  const tls = ["--cacert", `${PKI}/etcd/ca.crt`, "--cert", `${PKI}/etcd/peer.crt`, "--key", `${PKI}/etcd/peer.key`];
  return sh`in_etcd etcdctl ${tls} --endpoints ${`https://${hostPort(address, 2379)}`} ${args}`;
}

const ask = (address: string, ...args: string[]): Script => sh`${IN_ETCD}
${etcdctl(address, ...args)}`;

async function members(through: Connection): Promise<EtcdMember[]> {
  const listed = await through.run("list the members of etcd", ask(through.host.address, "member", "list"));
  return [...listed.matchAll(/^([0-9a-f]+), [^,]*, [^,]*, https:\/\/\[?([\da-f.:]+)\]?:\d+/gm)].map(
    ([, id = "", address = ""]) => ({ id, address }),
  );
}

/** etcd refuses this by itself where it would lose its quorum. */
async function remove(through: Connection, { id, address }: EtcdMember, progress: Progress): Promise<void> {
  const obstacle = await waitUntilClear(progress, SETTLE_SECONDS, async () => {
    const { code, stderr } = await through.attempt(ask(through.host.address, "member", "remove", id));
    return code === 0 || /member not found/.test(stderr) ? undefined : `etcd says: ${lastLines(stderr, 1)}`;
  });
  if (obstacle)
    throw new Failure(
      `${through.name}: cannot remove ${address} from etcd`,
      obstacle,
      "bring the other control planes back, or remove the dead ones first",
    );
}

export async function removeEtcdMember(through: Connection, address: string, progress: Progress): Promise<void> {
  for (const member of await members(through)) if (member.address === address) await remove(through, member, progress);
}

/** Clears the way for an empty machine: an earlier member at its address, and dead members that the roster omits. */
export async function evictBeforeJoin(
  through: Connection,
  joiner: string,
  roster: string[],
  progress: Progress,
): Promise<void> {
  for (const member of await members(through)) {
    const isDead = async (): Promise<boolean> =>
      (await through.attempt(ask(member.address, "endpoint", "health"))).code !== 0;
    if (member.address === joiner || (!roster.includes(member.address) && (await isDead())))
      await remove(through, member, progress);
  }
}
