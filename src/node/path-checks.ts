import { API_PORT, hostPort, KUBELET_PORT } from "../spec/addresses";
import { Failure } from "../spec/failure";
import type { HostCheck } from "../spec/schema";
import type { Host } from "../ssh/host";
import type { Shell } from "../ssh/shell";
import { isBuilt } from "./host-checks";
import { openPortFix, type Reach, reachFrom } from "./reach";
import type { HostProblem, SeenHost, Site } from "./site";

const ETCD_PORT = 2380;

interface Path {
  check: HostCheck;
  what: string;
  place: string;
  /** Whether something must be listening there already. */
  serving: boolean;
  /** Whether no machine may have that address yet. */
  vacant?: boolean;
}

function pathsFrom(from: SeenHost, site: Site, all: SeenHost[], isChecked: (seen: SeenHost) => boolean): Path[] {
  const planes = all.filter(({ role }) => role === "control-plane");
  const to = (other: SeenHost, port: number): Path => ({
    check: "firewall",
    what: other.host.name,
    place: hostPort(other.host.address, port),
    serving: false,
  });
  const others = all.filter(
    (other) => other !== from && other.role !== "mirror" && (isChecked(other) || isChecked(from)),
  );
  const paths = [
    ...(from === planes[0] ? others.filter(isChecked).map((other) => to(other, KUBELET_PORT)) : []),
    ...(planes.includes(from)
      ? others.filter((other) => planes.includes(other)).map((other) => to(other, ETCD_PORT))
      : []),
  ];
  if (from.role === "mirror" || !isChecked(from)) return paths;
  // A machine that could not be seen has a warning of its own.
  const isOwn = site.hosts.some(({ host }) => site.endpoint === hostPort(host.address, API_PORT));
  const isSeen = planes.some(({ host }) => site.endpoint === hostPort(host.address, API_PORT));
  const endpoint = { check: "endpoint", what: "the endpoint", place: site.endpoint, serving: false } as const;
  // Nothing holds a virtual address until a control plane runs keepalived.
  const isHeld = planes.some(({ survey }) => survey.addresses.includes(site.virtualAddress ?? ""));
  const isEmpty =
    planes.length === site.hosts.filter(({ role }) => role === "control-plane").length && !planes.some(isBuilt);
  if (site.virtualAddress && !isHeld && isEmpty && from === planes[0]) paths.push({ ...endpoint, vacant: true });
  if (site.virtualAddress ? isHeld : isSeen || !isOwn) paths.push(endpoint);
  const url = site.mirror && new URL(site.mirror.url);
  const hasMirror = (hosts: { role: string }[]): boolean => hosts.some(({ role }) => role === "mirror");
  if (url && hasMirror(all) === hasMirror(site.hosts)) {
    const place = `${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`;
    paths.push({ check: "mirror", what: "the mirror", place, serving: !site.mirror?.isOurs });
  }
  return paths;
}

function problemOf({ host }: SeenHost, { check, what, place, serving, vacant }: Path, reach?: Reach): HostProblem[] {
  if (vacant && reach !== "no such name") {
    const taken = {
      node: host.name,
      check,
      cause: `a machine answers at ${place} already`,
      fix: "choose a virtualAddress that is free",
    };
    return reach === "open" || reach === "closed" ? [taken] : [];
  }
  const outcomes: Partial<Record<Reach, [string, string] | false>> = {
    blocked: ["a firewall is between, or no machine answers there", openPortFix(place)],
    "no route": ["it has no route there", "add one"],
    "no such name": ["the name does not resolve there", "add it to the site's DNS, or to /etc/hosts on every node"],
    closed: serving && ["nothing listens there", "start it, or correct its address"],
  };
  const [why, fix] = (reach && outcomes[reach]) || [];
  return why && fix ? [{ node: host.name, check, cause: `it cannot reach ${what} at ${place}: ${why}`, fix }] : [];
}

/** Tries the connections that the cluster will need, to and from new machines, or with `everyone` all. */
export async function checkPaths(
  site: Site,
  all: SeenHost[],
  connect: (host: Host) => Shell,
  everyone: boolean,
): Promise<HostProblem[]> {
  const found = await Promise.all(
    all.map(async (from) => {
      const paths = pathsFrom(from, site, all, (seen) => everyone || !isBuilt(seen)).filter(
        ({ check }) => !site.waived.includes(check),
      );
      const reach = await reachFrom(
        connect(from.host),
        paths.map(({ place }) => place),
      ).catch((error: unknown) => (error instanceof Failure ? new Map<string, Reach>() : Promise.reject(error)));
      return paths.flatMap((path) => problemOf(from, path, reach.get(path.place)));
    }),
  );
  return found.flat();
}
