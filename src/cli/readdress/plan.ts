import { API_PORT, addressesOf, Failure, failIfAny, familyOf, hostIn, hostPort, refusing, sortedBy } from "../../base";
import { openBundle } from "../../bundle/bundle";
import { fromLock } from "../../bundle/lock-file";
import { exceeds, NEEDS, podDisruption } from "../../drift";
import { KUBELET, KUBELET_FLAGS } from "../../files/places";
import { failureOf } from "../../host/checks/all";
import type { SeenHost, Site } from "../../host/checks/site";
import { isJoined, isUnmanaged } from "../../host/membership";
import { reachFrom } from "../../host/reach";
import { type AddressChange, type ReaddressRecord, readdressOn } from "../../host/readdress-record";
import { readStamp, refuseOtherStack } from "../../host/stamp";
import { identityOf } from "../../host/survey/kubeadm-files";
import { readCheckpoint } from "../../kubeadm/checkpoint";
import { refuseRestoreElsewhere } from "../../kubeadm/cluster-data";
import { releaseOn } from "../../kubeadm/release";
import { siteOf } from "../../preflight/site";
import { ADDRESS_CONFIG } from "../../render/virtual-address";
import { checkSite } from "../../resources/check-site";
import { forgetFix } from "../../resources/machine";
import { optionsIn } from "../../run/environment";
import type { Run } from "../../run/run";
import type { LocatedSpec } from "../../spec/schema/cluster";
import type { StackMachines } from "../backup/stack-machines";
import { table } from "../terminal";

// All that `airlock readdress` finds out before it stops anything.

export interface Plan {
  /** One for each machine that Airlock has set up. A node that runs the mirror too is listed as the node. */
  machines: SeenHost[];
  record: ReaddressRecord;
  /** It goes on with an earlier run. */
  isResumed: boolean;
}

const REFUSED = "so this run has changed nothing";
const differs = ({ from, to }: AddressChange): boolean => from !== to;
export const isIdle = ({ record, isResumed }: Plan): boolean => !isResumed && !record.changes.some(differs);
export const isControlPlane = ({ role }: SeenHost): boolean => role === "control-plane";
export const moves = (changes: AddressChange[], kind: AddressChange["kind"]): boolean =>
  changes.some((each) => differs(each) && each.kind === kind);

/** Whether its kubelet must stop. */
function isAffected({ host, role }: SeenHost, changes: AddressChange[]): boolean {
  const concerns = ({ kind, name }: AddressChange): boolean =>
    kind === "endpoint" ||
    (role === "worker" ? kind === role && name === host.name : kind === role || kind === "virtual address");
  return role !== "mirror" && changes.filter(differs).some(concerns);
}

const isSetUp = ({ role, survey }: SeenHost): boolean =>
  role === "mirror" ? readStamp(survey, "registry") !== undefined : isJoined(survey);

/** From what the machines say of themselves to what the spec says. */
function changesFor(
  { endpoint, virtualAddress }: Pick<Site, "endpoint" | "virtualAddress">,
  all: SeenHost[],
): AddressChange[] {
  const ofMachines = all.flatMap(({ host: { name, address }, role: kind, secondAddress, survey }) => {
    const second = /--node-ip=[^ ",]+,([^ "]+)/.exec(survey.files.get(KUBELET_FLAGS)?.text ?? "")?.[1];
    const was = [readStamp(survey, kind === "mirror" ? "registry" : "member")?.address, second];
    return addressesOf({ address, secondAddress }).map((to, at) => ({ name, kind, from: was[at] ?? to, to }));
  });
  const { survey } = all.find(isControlPlane) ?? {};
  const held = /virtual_ipaddress \{\s+(\S+)/.exec(survey?.files.get(ADDRESS_CONFIG)?.text ?? "")?.[1];
  const before = String((survey && readStamp(survey, "member")?.fixed?.endpoint) ?? endpoint);
  return [
    ...ofMachines,
    ...(virtualAddress
      ? [{ name: "virtualAddress", kind: "virtual address", from: held ?? "", to: virtualAddress } as const]
      : []),
    { name: "endpoint", kind: "endpoint", from: before, to: endpoint },
  ];
}

function refuseMachine(
  spec: LocatedSpec,
  { host, role, survey }: SeenHost,
  identity?: string,
  stack?: string,
): Failure[] {
  const stamp = readStamp(survey, role === "mirror" ? "registry" : "member");
  const refusal = (cause: string, fix: string): Failure[] =>
    refusing(`${host.name}: it cannot be moved, ${REFUSED}`, cause, fix);
  const other = stack ? refuseOtherStack(host.name, stamp, stack, false) : [];
  if (other.length > 0 || (role === "mirror" && stamp?.node === host.name)) return other;
  if (role === "mirror")
    return refusal(`the machine at ${host.address} is ${stamp?.node}`, "keep the order of mirror.hosts");
  if (
    stamp?.node !== host.name ||
    stamp.cluster !== spec.name ||
    stamp.role !== role ||
    identityOf(survey) !== identity
  )
    return refusal(
      `the machine at ${host.address} is ${stamp ? `the ${stamp.role} ${stamp.node} of ${stamp.cluster}` : "no node of this stack"}${identityOf(survey) === identity ? "" : ", with another CA"}`,
      "check which machine has which address; names and roles must stay as they are",
    );
  if (isUnmanaged(survey) || readCheckpoint(survey))
    return refusal(
      "an update of it has not finished",
      "finish that with pulumi up at the old addresses, or use `airlock restore`",
    );
  const release = releaseOn(survey) ?? spec.kubernetesVersion;
  return release === spec.kubernetesVersion
    ? []
    : refusal(
        `it has Kubernetes ${release}, and the spec says ${spec.kubernetesVersion}`,
        "move first, and upgrade afterwards",
      );
}

function refuseChanges(spec: LocatedSpec, changes: AddressChange[]): Failure[] {
  const refusal = (cause: string, fix: string): Failure[] =>
    refusing(`the spec asks for too much at once, ${REFUSED}`, cause, fix);
  const moved = changes.filter(differs);
  const movesMirror = moves(changes, "mirror");
  const disturbs = podDisruption("etcd");
  return [
    ...moved.flatMap(({ name, kind, from, to }) => {
      if (from === "")
        return refusal("the cluster has no virtual address yet", "move without one, and add it with `airlock restore`");
      const isOtherFamily = kind !== "endpoint" && familyOf(from) !== familyOf(to);
      return isOtherFamily
        ? refusal(`${name} would go from ${from} to ${to}`, "keep each address IPv4 or IPv6, as it is")
        : [];
    }),
    ...(movesMirror && spec.mirror?.container
      ? refusal(
          "a mirror in Docker cannot be moved",
          "give it another machine with pulumi up, before or after the nodes move",
        )
      : []),
    ...(movesMirror && exceeds(disturbs, spec.drift)
      ? refusal("the mirror's new address restarts the control plane", `set drift.maxDisruption to ${NEEDS[disturbs]}`)
      : []),
    ...(spec.drift.live && !optionsIn(process.env).isOffline
      ? []
      : refusal(
          "with live checks off, pulumi up would take the machines for other ones",
          "remove drift.live and AIRLOCK_LIVE_CHECKS",
        )),
    ...(moves(changes, "control-plane") && !spec.externalEtcd ? refuseRestoreElsewhere(spec) : []),
  ];
}

/** `pulumi up` would reset such a node, and etcd would go on without its vote. */
function refuseLeftOut(
  all: SeenHost[],
  { machines }: StackMachines,
  isForgotten: (address: string) => boolean,
): Failure[] {
  const missing = machines.filter(
    ({ host }) => !all.some((each) => each.host.name === host.name) && !isForgotten(host.address),
  );
  return [...new Map(missing.map(({ host }) => [host.name, host])).values()].flatMap(({ name, address }) =>
    refusing(
      `${name}: the spec does not lead to it, ${REFUSED}`,
      `the stack has it at ${address}, and the spec lacks it, or gives it the address of an empty machine`,
      `give it its new address in the spec. ${forgetFix(address)}`,
    ),
  );
}

function refuseRevived({ backup, rebuildsEtcd }: ReaddressRecord, planes: SeenHost[]): Failure[] {
  const isOn = ({ survey }: SeenHost): boolean =>
    survey.units.get(KUBELET)?.enablement === "enabled" || survey.units.get(KUBELET)?.state === "active";
  return (backup && rebuildsEtcd ? planes.filter(isOn) : []).flatMap(({ host }) =>
    refusing(
      `${host.name}: its kubelet was started in the middle of the move, so nothing more was changed`,
      "etcd would go back to the backup, and lose what it has stored since",
      "if that is nothing of value, run `systemctl disable --now kubelet` there, and this command again; otherwise use `airlock backup` and `airlock restore`",
    ),
  );
}

/** `earlier` is the record of a run that did not finish. The spec may have changed since. */
export function recordFor(
  found: AddressChange[],
  machines: SeenHost[],
  hasOwnEtcd: boolean,
  earlier?: ReaddressRecord,
): ReaddressRecord {
  if (earlier?.isStarted && !found.some(differs)) return earlier;
  // Until the cluster has started, all is done again from the files that were set aside, with the addresses that they have.
  const open = earlier?.isStarted ? undefined : earlier;
  const isSame = (a: AddressChange, b: AddressChange): boolean =>
    a.name === b.name && a.kind === b.kind && (a.kind === "endpoint" || familyOf(a.to) === familyOf(b.to));
  const changes = found.map((each) => ({
    ...each,
    from: open?.changes.find((was) => isSame(was, each))?.from ?? each.from,
  }));
  const stopped = machines.filter((each) => isAffected(each, changes) || earlier?.stopped.includes(each.host.name));
  const rebuildsEtcd = open?.rebuildsEtcd || (hasOwnEtcd && moves(changes, "control-plane"));
  return {
    id: open?.id ?? new Date().toISOString().replace(/[-:]/g, ""),
    ...{ changes, rebuildsEtcd, stopped: stopped.map(({ host }) => host.name) },
    backup: open?.rebuildsEtcd === rebuildsEtcd ? open.backup : undefined,
  };
}

function explainUnseen(failure: Failure, site: Site, { machines }: StackMachines, seen: SeenHost[]): Failure {
  const [before, now] = [machines, site.hosts].map(
    (all) => all.find(({ host }) => failure.what.startsWith(`${host.name}:`))?.host.address,
  );
  const ways = [
    failure.fix,
    before !== now &&
      `It needs its new address first, in its own network settings${before ? ` (this one had ${before})` : ""}`,
    seen.some(({ survey }) => readdressOn(survey)) &&
      "An earlier run has not finished, and needs every machine to go on",
    "If it is gone for good, take it out of the spec, and list its old address under forgetHosts",
  ];
  return new Failure(`${failure.what}, ${REFUSED}`, failure.reason, ways.filter(Boolean).join(". "));
}

async function refuseTakenAddress(changes: AddressChange[], first: SeenHost, run: Run): Promise<Failure[]> {
  const address = changes.find((each) => differs(each) && each.kind === "virtual address")?.to;
  if (!address) return [];
  const place = hostPort(address, API_PORT);
  const reach = (await reachFrom(run.connect(first.host), [place])).get(place);
  return reach === "open" || reach === "closed"
    ? refusing(
        `a machine answers at ${hostIn(place)} already, ${REFUSED}`,
        "it is the spec's virtualAddress",
        "choose one that is free",
      )
    : [];
}

export async function planReaddress(spec: LocatedSpec, state: StackMachines, run: Run): Promise<Plan> {
  const site = fromLock(
    spec.lock,
    (lock) => siteOf(spec, (architecture) => lock.systemPackages(architecture)),
    spec.publicKeyFile,
  );
  const { seen, unseen, problems } = await checkSite(site, run.firstObserver(), true);
  failIfAny(unseen.map((each) => explainUnseen(each, site, state, seen)));
  const all = seen.filter(isSetUp);
  const first = all.find(isControlPlane);
  if (!first)
    throw new Failure(
      `no machine in the spec is a control plane of ${spec.name}, ${REFUSED}`,
      "they are all empty",
      "check their addresses",
    );
  failIfAny(all.flatMap((each) => refuseMachine(spec, each, identityOf(first.survey), state.stack)));
  const machines = [...new Map(all.map((each) => [each.host.address, each])).values()];
  const [found, planes] = [changesFor(site, all), machines.filter(isControlPlane)];
  // A restore clears the control planes' records, and those on other machines then mean nothing.
  const records = sortedBy(
    planes.flatMap(({ survey }) => readdressOn(survey) ?? []),
    ({ id, isStarted, backup }) => `${id} ${Number(!!isStarted)} ${Number(!!backup)}`,
  );
  const earlier = records.at(-1);
  const record = recordFor(found, machines, !spec.externalEtcd, earlier);
  const plan = { machines, record, isResumed: earlier?.id === record.id };
  const { changes } = record;
  if (record.isStarted) return plan;
  const forgotten = [...spec.forgetHosts, ...(optionsIn(process.env).forgotten ?? [])];
  failIfAny([...refuseLeftOut(all, state, (address) => forgotten.includes(address)), ...refuseRevived(record, planes)]);
  if (isIdle(plan)) return plan;

  const blocking = problems.filter(
    ({ check, isUncertain }) => !isUncertain && ["address", "firewall", "endpoint"].includes(check),
  );
  failIfAny([
    ...refuseChanges(spec, changes),
    ...blocking.map(failureOf),
    ...(await refuseTakenAddress(changes, first, run)),
  ]);
  // It has the binaries that verify and restore the data of an etcd that is stopped.
  if (!spec.mirror?.url) await openBundle(spec.bundle);
  return plan;
}

export function describePlan({ allowPools }: LocatedSpec, { record, isResumed }: Plan): string {
  const { changes, stopped, rebuildsEtcd } = record;
  const steps = [
    "A backup is taken on a control plane, and verified.",
    stopped.length > 0 &&
      `The kubelet stops on ${stopped.join(", ")}. Their files are set aside, and get the new addresses.`,
    rebuildsEtcd && "Every member of etcd starts again from the newest data that any has.",
    `pulumi up brings everything else in line${moves(changes, "mirror") ? ", and moves the nodes to the mirror's new address" : ""}.`,
  ].filter(Boolean);
  return [
    ...(isResumed ? ["An earlier run did not finish. This one goes on with it.", ""] : []),
    table([["", "From", "To"], ...changes.filter(differs).map(({ name, from, to }) => [name, from, to])]),
    "",
    ...steps.map((step, at) => `${at + 1}. ${step}`),
    "No node is reset. The CA, the data, the Node objects and the volumes stay.",
    ...(allowPools && moves(changes, "endpoint")
      ? [
          "WARNING: the workers of other stacks keep the old endpoint. Remove them there first, and add them again afterwards.",
        ]
      : []),
  ].join("\n");
}
