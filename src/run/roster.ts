import type { HostRole } from "../host/stamp";
import type { ApiLogin } from "../kube/direct-api";
import type { Role } from "../render/cluster-settings";
import type { SshOptions } from "../spec/schema/cluster";
import { type Host, wayTo } from "../ssh/host";
import type { MirrorLogins } from "./mirror-access";
import type { MaintenanceOptions } from "./options";

export interface RosterEntry {
  name: string;
  address: string;
}

export type RosterMachine = RosterEntry & { way?: string };

const placeOf = ({ address, ssh }: Host): string => `${address} ${wayTo(ssh)}`;
/** Machines with logins of their own still share the site's jump hosts. */
const siteOf = ({ jump, configFile }: SshOptions): string => wayTo({ jump, configFile });

/** What one component has in the program of this run. */
export interface Announcement {
  hostRole: HostRole;
  machines: RosterMachine[];
  /** For members. */
  cluster?: string;
  role?: Role;
  maxUnavailable?: number;
  care?: MaintenanceOptions;
  startTimeout?: number;
  /** For a pool in the cluster of another stack. */
  pool?: ApiLogin;
  /** The addresses of machines that are gone for good. */
  forgotten?: string[];
  /** The shared login, which reaches a machine that has left the program. */
  ssh?: SshOptions;
}

/** What one resource of this run will manage. */
export interface RosterScope {
  /** The machine that it stamps. */
  machine?: { hostRole: HostRole; host: Host; deleteBeforeReplace?: true };
  /** Anything else that the Delete of an earlier resource for the same thing must leave alone. */
  names?: string[][];
  ownMirror?: MirrorLogins;
}

/** What the program holds now. Pulumi tells Delete only the old inputs, so this is how it learns the rest. */
export class Roster {
  /** The mirrors that this stack runs, by their URLs and CAs. */
  readonly ownMirrors = new Map<string, MirrorLogins>();
  private readonly announcements: Announcement[] = [];
  private readonly hosts = new Map<string, Host>();
  private readonly claimed: { hostRole: HostRole; host: Host }[] = [];
  private readonly claims = new Set<string>();

  /** Returns the reason if the announcement is rejected. */
  announce(announcement: Announcement): string | undefined {
    const { role, cluster = "" } = announcement;
    if (role === "control-plane" && this.clusters().includes(cluster))
      return `two clusters of this stack have the name ${cluster}`;
    this.announcements.push(announcement);
    return undefined;
  }

  announceHost(host: Host): void {
    this.hosts.set(placeOf(host), host);
  }

  claim({ machine, names = [], ownMirror }: RosterScope): void {
    if (machine) this.claimed.push(machine);
    for (const each of names) this.claims.add(JSON.stringify(each));
    if (ownMirror) this.ownMirrors.set(`${ownMirror.url} ${ownMirror.ca}`, ownMirror);
  }

  has(...names: string[]): boolean {
    return this.claims.has(JSON.stringify(names));
  }

  /** With `ssh`, only the machine's own site can forget it, if the program still has that site. */
  isForgotten(address: string, ssh?: SshOptions): boolean {
    const all = this.announcements.filter(({ hostRole }) => hostRole !== "member");
    const own = all.filter((each) => ssh && siteOf(each.ssh ?? {}) === siteOf(ssh));
    return (own.length > 0 ? own : all).some(({ forgotten }) => forgotten?.includes(address));
  }

  machines(hostRole: HostRole): Host[] {
    return this.hostsOf(this.announcements.filter((each) => each.hostRole === hostRole));
  }

  /** The clusters whose control planes the program has. */
  clusters(): string[] {
    return this.announcements.flatMap(({ cluster, role }) => (role === "control-plane" && cluster) || []);
  }

  /** Whether the program has a machine of this name that is in no other cluster. */
  hasNode(cluster: string, name: string): boolean {
    const others = this.announcements.filter((each) => each.hostRole === "member" && each.cluster !== cluster);
    const taken = this.hostsOf(others);
    return this.machines("runtime").some((host) => host.name === name && !taken.includes(host));
  }

  poolLogin(cluster: string): ApiLogin | undefined {
    return this.announcements.find((each) => each.cluster === cluster && each.pool)?.pool;
  }

  maintenanceOf(cluster: string): MaintenanceOptions | undefined {
    return this.announcements.find((each) => each.cluster === cluster && each.care)?.care;
  }

  startTimeoutOf(cluster: string | undefined): number | undefined {
    return this.announcements.find((each) => each.cluster === cluster && each.startTimeout)?.startTimeout;
  }

  /** The machines at an address, in any site, that a resource of this run will manage. */
  claimedAt(hostRole: HostRole, address: string): Host[] {
    return this.claimed.flatMap((each) =>
      each.hostRole === hostRole && each.host.address === address ? each.host : [],
    );
  }

  /** The machines at an address, in any site, that the program has. One whose login was not announced is undefined. */
  listedAt(hostRole: HostRole, address: string): (Host | undefined)[] {
    const machines = this.announcements.flatMap((each) => (each.hostRole === hostRole ? each.machines : []));
    return machines.filter((machine) => machine.address === address).map((machine) => this.hostOf(machine));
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

  /** The logins to try for a host from old inputs, newest first. A login over another route may lead to another machine. */
  loginsFor(old: Host): Host[] {
    const announced = this.hosts.get(placeOf(old));
    if (announced) return [{ ...announced, name: old.name }];
    const { host, port, hostKey } = old.ssh;
    const shared = this.announcements.flatMap(({ ssh }) =>
      ssh ? [{ ...old, ssh: { ...ssh, host, port, hostKey } }] : [],
    );
    const moved = [...this.hosts.values()].flatMap((each) =>
      each.address === old.address ? { ...each, name: old.name } : [],
    );
    const own = shared.filter(({ ssh }) => siteOf(ssh) === siteOf(old.ssh));
    return own.length > 0 ? [...own, old, ...moved] : [...moved, ...shared, old];
  }

  private hostOf({ address, way }: RosterMachine): Host | undefined {
    return way
      ? this.hosts.get(`${address} ${way}`)
      : [...this.hosts.values()].find((host) => host.address === address);
  }

  private hostsOf(announcements: Announcement[]): Host[] {
    return announcements.flatMap(({ machines }) => machines.flatMap((machine) => this.hostOf(machine) ?? []));
  }
}
