import type { ApiLogin } from "../node/direct-api";
import type { Duty } from "../node/stamp";
import type { Role } from "../render/cluster-settings";
import type { SshOptions } from "../spec/schema";
import type { Host } from "../ssh/host";
import type { Care } from "./kind";
import type { MirrorLogins } from "./mirror-access";

export interface RosterEntry {
  name: string;
  address: string;
}

/** What one component has in the program of this run. */
export interface Announcement {
  duty: Duty;
  machines: RosterEntry[];
  /** For members. */
  cluster?: string;
  role?: Role;
  maxUnavailable?: number;
  care?: Care;
  /** For a pool in the cluster of another stack. */
  pool?: ApiLogin;
  /** The addresses of machines that are gone for good. */
  forgotten?: string[];
  /** The shared login, which reaches a machine that has left the program. */
  ssh?: SshOptions;
}

/** What the program holds now. Pulumi tells Delete only the old inputs, so this is how it learns the rest. */
export class Roster {
  /** The mirrors that this stack runs, by their URLs. */
  readonly ownMirrors = new Map<string, MirrorLogins>();
  private readonly announcements: Announcement[] = [];
  private readonly hosts = new Map<string, Host>();
  private readonly claims = new Set<string>();

  /** Gives the reason if it cannot be taken. */
  announce(announcement: Announcement): string | undefined {
    const { role, cluster = "" } = announcement;
    if (role === "control-plane" && this.clusters().includes(cluster))
      return `two clusters of this stack have the name ${cluster}`;
    this.announcements.push(announcement);
    return undefined;
  }

  announceHost(host: Host): void {
    this.hosts.set(host.address, host);
  }

  /** A resource of this run will manage the machine. */
  claim(duty: Duty, address: string): void {
    this.claims.add(`${duty} ${address}`);
  }

  /** Notes something else than a machine that this run has, so that the Delete of an earlier twin leaves it alone. */
  add(...names: string[]): void {
    this.claims.add(JSON.stringify(names));
  }

  has(...names: string[]): boolean {
    return this.claims.has(JSON.stringify(names));
  }

  isForgotten(address: string): boolean {
    return this.announcements.some(({ forgotten }) => forgotten?.includes(address));
  }

  machines(duty: Duty): Host[] {
    return this.hostsOf(this.announcements.filter((each) => each.duty === duty));
  }

  /** Those whose control planes the program has. */
  clusters(): string[] {
    return this.announcements.flatMap(({ cluster, role }) => (role === "control-plane" && cluster) || []);
  }

  /** Whether the program has a machine of this name that is in no other cluster. */
  hasNode(cluster: string, name: string): boolean {
    const others = this.announcements.filter((each) => each.duty === "member" && each.cluster !== cluster);
    const taken = this.hostsOf(others).map(({ address }) => address);
    return this.machines("runtime").some((host) => host.name === name && !taken.includes(host.address));
  }

  poolLogin(cluster: string): ApiLogin | undefined {
    return this.announcements.find((each) => each.cluster === cluster && each.pool)?.pool;
  }

  careOf(cluster: string): Care | undefined {
    return this.announcements.find((each) => each.cluster === cluster && each.care)?.care;
  }

  isClaimed(duty: Duty, address: string): boolean {
    return this.claims.has(`${duty} ${address}`);
  }

  isListed(duty: Duty, address: string): boolean {
    return this.announcements.some(
      (each) => each.duty === duty && each.machines.some((machine) => machine.address === address),
    );
  }

  /** Empty when the cluster is not in the program, which means teardown. */
  controlPlanes(cluster: string): Host[] {
    return this.hostsOf(this.announcements.filter((each) => each.cluster === cluster && each.role === "control-plane"));
  }

  maxUnavailable(cluster: string, name: string): number | undefined {
    return this.announcements.find(
      (each) => each.cluster === cluster && each.machines.some((machine) => machine.name === name),
    )?.maxUnavailable;
  }

  /** The logins to try for a host from old inputs, newest first. */
  loginsFor(old: Host): Host[] {
    const announced = this.hosts.get(old.address);
    if (announced) return [{ ...announced, name: old.name }];
    const { host, port, hostKey } = old.ssh;
    const shared = this.announcements.flatMap(({ ssh }) =>
      ssh ? [{ ...old, ssh: { ...ssh, host, port, hostKey } }] : [],
    );
    return [...shared, old];
  }

  private hostsOf(announcements: Announcement[]): Host[] {
    return announcements.flatMap(({ machines }) => machines.flatMap(({ address }) => this.hosts.get(address) ?? []));
  }
}
