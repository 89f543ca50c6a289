import { Failure, lastLines, lines, type Progress, waitUntilClear } from "../../base";
import type { Shell } from "../../ssh/shell";
import { askEtcd, etcdctl, IN_ETCD, loopbackFor } from "./etcdctl";

/** etcd takes no change of members within seconds of losing one, or of an election. */
const SETTLE_SECONDS = 30;

interface EtcdMember {
  /** Hexadecimal, as etcdctl takes it. */
  id: string;
  name: string;
  address: string;
  /** It has no vote yet. */
  isLearner: boolean;
}

export type EtcdHealth = (EtcdMember & { healthy: boolean })[];

function parseMembers(listed: string): EtcdMember[] {
  return [...listed.matchAll(/^([0-9a-f]+), [^,]*, ([^,]*), https:\/\/\[?([\da-f.:]+)\]?:\d+.*?(, true)?$/gm)].map(
    ([, id = "", name = "", address = "", learns]) => ({ id, name, address, isLearner: learns !== undefined }),
  );
}

export async function etcdMembers(through: Shell): Promise<EtcdMember[]> {
  return parseMembers(await through.run("list the members of etcd", askEtcd(through, "member", "list")));
}

/** A member is healthy if it can read through a quorum. `endpoint health` also fails on an alarm, which costs no vote. */
async function isHealthy(through: Shell, address: string = through.host.address): Promise<boolean> {
  const at = address === through.host.address ? loopbackFor(address) : address;
  return (await through.attempt(lines(IN_ETCD, etcdctl(at, "--command-timeout", "3s", "get", "health")))).code === 0;
}

/** The voting members, as the first control plane with a quorum sees them. Nothing, if none that can be reached has one. */
export async function etcdHealth(controlPlanes: Shell[]): Promise<EtcdHealth | undefined> {
  const own = new Map(controlPlanes.map((each) => [each.host.address, isHealthy(each).catch(() => false)]));
  const seenFrom = async (through: Shell): Promise<[Shell, EtcdMember[]]> =>
    (await own.get(through.host.address)) ? [through, await etcdMembers(through)] : Promise.reject(new Error());
  const [through, members = []] = await Promise.any(controlPlanes.map(seenFrom)).catch(() => []);
  if (!through) return undefined;
  // A member may be out of reach for SSH or for its peers' client port, and still vote.
  const check = async (member: EtcdMember): Promise<EtcdHealth[number]> => ({
    ...member,
    healthy: (await isHealthy(through, member.address)) || (await own.get(member.address)) === true,
  });
  return Promise.all(members.filter(({ isLearner }) => !isLearner).map(check));
}

/** etcd refuses this by itself where it would lose its quorum. */
async function remove(through: Shell, { id, address }: EtcdMember, progress: Progress): Promise<void> {
  const obstacle = await waitUntilClear(progress, SETTLE_SECONDS, async () => {
    const { code, stderr } = await through.attempt(askEtcd(through, "member", "remove", id));
    return code === 0 || /member not found/.test(stderr) ? undefined : `etcd says: ${lastLines(stderr, 1)}`;
  });
  if (obstacle)
    throw new Failure(
      `${through.name}: cannot remove ${address} from etcd`,
      obstacle,
      "bring the other control planes back, or remove the dead ones first",
    );
}

export async function removeEtcdMember(through: Shell, address: string, progress: Progress): Promise<void> {
  for (const member of await etcdMembers(through))
    if (member.address === address) await remove(through, member, progress);
}

/** Clears the way for an empty machine: an earlier member at its address, and dead members that the roster omits. */
export async function evictBeforeJoin(
  through: Shell,
  joiner: string,
  roster: string[],
  progress: Progress,
): Promise<void> {
  for (const member of await etcdMembers(through)) {
    if (member.address === joiner || (!roster.includes(member.address) && !(await isHealthy(through, member.address))))
      await remove(through, member, progress);
  }
}
