import { API_PORT, hostPort, isAt, KUBELET_PORT, onFailure } from "../base";
import type { HostProblem } from "../host/checks/check";
import { listeningPorts } from "../host/checks/network";
import { isBuilt, isNode, type SeenHost, type Site, type SiteHost } from "../host/checks/site";
import { hasFirewall, isOpened } from "../host/os/firewall";
import { openPortFix, type Reach, reachFrom } from "../host/reach";
import { needsOf } from "../images/pod-networks";
import { urlsOf } from "../runtime/driver";
import type { HostCheckName } from "../spec/schema/cluster";
import type { Host } from "../ssh/host";
import type { Shell } from "../ssh/shell";

/** A control plane that joins asks the others' client port too. */
const ETCD_PORTS = [2379, 2380];

interface Path {
  check: HostCheckName;
  what: string;
  place: string;
  /** Whether something must be listening there already. */
  serving: boolean;
  /** Whether no machine may have that address yet. */
  vacant?: boolean;
  /** Whether the survey saw a program on that port. */
  isListening?: boolean;
  isUncertain?: boolean;
}

const listensOn = (seen: SeenHost, port: number): boolean =>
  isBuilt(seen) && listeningPorts.of(seen.survey).includes(port);

/** Where the nodes pull from, as `host:port`. */
export function mirrorPlaces({ mirror }: Site): string[] {
  return urlsOf(mirror)
    .map((url) => new URL(url))
    .map(({ hostname, port, protocol }) => `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`);
}

function pathsFrom(from: SeenHost, site: Site, all: SeenHost[], isChecked: (seen: SeenHost) => boolean): Path[] {
  const planes = all.filter(({ role }) => role === "control-plane");
  // Airlock will open this host's firewall, but has not yet.
  const willBeOpened = (other: SeenHost): boolean =>
    hasFirewall(other.survey) &&
    (isNode(other) ? site.opensFirewall : site.mirror?.opensFirewall) === true &&
    !isOpened(isNode(other) ? "node" : "mirror", other.survey);
  const to = (other: SeenHost, port: number | string): Path[] => {
    const [number, protocol] = String(port).split("/");
    const place = hostPort(other.host.address, Number(number)) + (protocol === "udp" ? "/udp" : "");
    const isListening = protocol !== "udp" && listensOn(other, Number(number));
    return willBeOpened(other)
      ? []
      : [{ check: "firewall", what: other.host.name, place, serving: false, isListening }];
  };
  // Only a control plane tries the ports of other nodes.
  const others = (planes.includes(from) ? all : []).filter(
    (other) => other !== from && isNode(other) && (isChecked(other) || isChecked(from)),
  );
  // A tunnel that is up answers no probe, so UDP is tried only to a new machine.
  const ofPodNetwork = (other: SeenHost): string[] =>
    needsOf(site.podNetworks?.known ?? []).filter(
      (port) => port.endsWith("/tcp") || (port.endsWith("/udp") && !isBuilt(other)),
    );
  const paths = [
    ...(from === planes[0] ? others.filter(isChecked) : []).flatMap((other) => [
      ...to(other, KUBELET_PORT),
      // Which of its ports a pod network uses depends on its settings.
      ...ofPodNetwork(other).flatMap((port) =>
        to(other, port).map((path) => ({ ...path, what: `the pod network on ${path.what}`, isUncertain: true })),
      ),
    ]),
    // The API server reaches its own node's kubelet whatever the firewall says, but an add-on on another node may not.
    ...(planes[0] && from === all.find((each) => isNode(each) && each !== planes[0]) && isChecked(planes[0])
      ? to(planes[0], KUBELET_PORT).map((path) => ({ ...path, isUncertain: true }))
      : []),
    ...(planes.includes(from) ? others.filter((other) => planes.includes(other)) : []).flatMap((other) =>
      ETCD_PORTS.flatMap((port) => to(other, port)),
    ),
  ];
  if (from.role === "mirror" || !isChecked(from)) return paths;
  // A machine that could not be seen has a warning of its own.
  const isOwn = site.hosts.some(({ host }) => site.endpoint === hostPort(host.address, API_PORT));
  const owner = planes.find(({ host }) => site.endpoint === hostPort(host.address, API_PORT));
  const isListening = owner && listensOn(owner, API_PORT);
  const endpoint: Path = { check: "endpoint", what: "the endpoint", place: site.endpoint, serving: false, isListening };
  // Nothing holds a virtual address until a control plane runs keepalived.
  const isHeld = planes.some(({ survey }) => survey.addresses.includes(site.virtualAddress ?? ""));
  const isEmpty =
    planes.length === site.hosts.filter(({ role }) => role === "control-plane").length && !planes.some(isBuilt);
  if (site.virtualAddress && !isHeld && isEmpty && from === planes[0]) paths.push({ ...endpoint, vacant: true });
  const isStillClosed = planes.some(willBeOpened) && (isOwn || site.virtualAddress !== undefined);
  if ((site.virtualAddress ? isHeld : owner || !isOwn) && !isStillClosed) paths.push(endpoint);
  const places = mirrorPlaces(site);
  for (const place of places) {
    const runsIt = ({ role, host }: SiteHost): boolean => role === "mirror" && isAt(place, host.address);
    const machine = all.find(runsIt);
    if (machine ? willBeOpened(machine) : site.hosts.some(runsIt)) continue;
    // One of several may be off, and only a survey of it would tell.
    const isUncertain = places.length > 1 && !machine;
    paths.push({ check: "mirror", what: "the mirror", place, serving: !site.mirror?.isOurs, isUncertain });
  }
  return paths;
}

/** A new machine gets the hosts entries of its `os` after these checks. */
export const willResolve = (from: SeenHost, place: string): boolean =>
  !isBuilt(from) && from.provided?.names.includes(place.replace(/:\d+$/, "")) === true;

function problemOf(
  { host }: SeenHost,
  { check, what, place, serving, vacant, isListening, isUncertain }: Path,
  { opensFirewall }: Site,
  reach?: Reach,
): HostProblem[] {
  if (vacant && reach !== "no such name") {
    const [cause, fix] = [`a machine answers at ${place} already`, "choose a virtualAddress that is free"];
    return reach === "open" || reach === "closed" ? [{ node: host.name, check, cause, fix }] : [];
  }
  const open =
    opensFirewall && check !== "mirror"
      ? "firewall.open already opens the cluster's ports, so look for a rule of yours that takes precedence, or a firewall between the nodes"
      : openPortFix(place);
  // The program may have stopped since the survey.
  const isRejected = reach === "closed" && isListening;
  const outcomes: Partial<Record<Reach, [string, string] | false>> = {
    blocked: ["a firewall is between, or no machine answers there", open],
    "no route": ["it has no route there", "add one"],
    "no such name": ["the name does not resolve there", "add it to the site's DNS, or to os.hostsEntries"],
    closed: isRejected
      ? ["a program listens there, so a firewall seems to reject the connection", open]
      : serving && ["nothing listens there", "start it, or correct its address"],
  };
  const [why, fix] = (reach && outcomes[reach]) || [];
  const cause = `it cannot reach ${what} at ${place}: ${why}`;
  return why && fix ? [{ node: host.name, check, cause, fix, isUncertain: isUncertain || isRejected }] : [];
}

/** Tests the connections that the cluster needs: to and from new machines, or all of them with `everyone`. */
export async function checkPaths(
  site: Site,
  all: SeenHost[],
  connect: (host: Host) => Shell,
  everyone: boolean,
): Promise<HostProblem[]> {
  const found = await Promise.all(
    all.map(async (from) => {
      const paths = pathsFrom(from, site, all, (seen) => everyone || !isBuilt(seen)).filter(
        ({ check, place }) => !site.waived.includes(check) && !willResolve(from, place),
      );
      const places = paths.map(({ place }) => place);
      const reach = await reachFrom(connect(from.host), places).catch(onFailure(() => new Map<string, Reach>()));
      return paths.flatMap((path) => problemOf(from, path, site, reach.get(path.place)));
    }),
  );
  return found.flat();
}
