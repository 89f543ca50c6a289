import { isUnknown, type Secrets, UNKNOWN, whenKnown } from "../base";
import type { Finding } from "../drift";
import type { Inputs, Scope } from "../resources/resource-type";
import { type Terms, termsOf } from "../resources/spec-terms";
import { TYPES } from "../resources/tokens";
import { byName, type Changes, mergeChanges, NOT_KNOWN, type RolloutStep, type SpecChange } from "../review/changes";
import { contentRows, type Row, settingRows } from "./change-rows";
import { inputKeysOf } from "./diff";
import type { Verdict } from "./reporter";

const NOTHING: Changes = { added: [], changed: [], order: [], takenOver: [] };
/** The order in which their updates run. Those that are not listed come last, and then the removals. */
const ORDER: string[] = [
  TYPES.mirrorCredentials,
  TYPES.replicaCertificate,
  TYPES.registry,
  TYPES.registryImage,
  TYPES.mirrorImages,
  TYPES.imageCheck,
  TYPES.nodeRuntime,
  TYPES.cluster,
  TYPES.upgrade,
  TYPES.controlPlaneNode,
  TYPES.workerNode,
  TYPES.clusterServices,
];
const [OTHERS, REMOVALS] = [ORDER.length, ORDER.length + 1];
/** The cluster heads the list of what is new. */
const rankOfNew = (type: string): number => (type === TYPES.cluster ? -1 : rankOf(type));
const rankOf = (type: string): number => (ORDER.includes(type) ? ORDER.indexOf(type) : OTHERS);

/** A plain copy, since a part that is unknown would otherwise throw when it is read later. */
function read<T>(inputs: Inputs, reader: (inputs: unknown) => T): T | undefined {
  const copy = (known: Inputs): T | undefined => JSON.parse(JSON.stringify({ value: reader(known) })).value;
  return whenKnown(inputs, copy, UNKNOWN as T);
}

interface Part {
  rank: number;
  changes: Changes;
}

/** One resource's update, as far as a preview knows it. */
export interface Update {
  type: string;
  scope: Scope;
  before: Inputs;
  after: Inputs;
  /** The paths of the inputs that differ. */
  paths: string[];
  /** Absent where the change could not be compared with the live system. */
  planned?: Finding[];
  removals: Verdict["removals"];
  isReplaced?: boolean;
}

/** Collects what the program changes in each resource, until the program asks for all of it. */
export class Summary {
  private parts: Part[] = [];
  private readonly takenOver: Promise<string | undefined>[] = [];
  /** Every changed input, in case there is nothing else to say. */
  private unexplained: SpecChange[] = [];

  constructor(private readonly secrets: Secrets) {}

  addNew(type: string, inputs: Inputs, takenOver: Promise<string | undefined>): void {
    const added = Object.entries(termsOf(type).brings ?? {}).flatMap(([label, reader]) => {
      const item = read(inputs, reader);
      return item === undefined
        ? []
        : { label, items: [isUnknown(item) ? `(${NOT_KNOWN})` : this.secrets.redact(item)] };
    });
    this.add(rankOfNew(type), { added });
    this.takenOver.push(takenOver);
  }

  addUpdate(update: Update): void {
    const { type, scope, paths, planned, removals, isReplaced } = update;
    const hosts = [scope.rows?.node ?? scope.rows?.mirror ?? []].flat();
    const isOfNote = ({ node, disturbs }: Finding): boolean => disturbs !== "nothing" || node !== scope.rows?.cluster;
    const own = planned?.filter((each) => !removals.includes(each) && isOfNote(each));
    const replaced: Row[] = isReplaced ? [{ action: "add", key: "another machine, set up from scratch" }] : [];
    this.add(rankOf(type), {
      changed: [...replaced, ...this.rowsOf(update)].map((row) => ({ ...row, hosts })),
      order: paths.length > 0 || own?.length ? stepsOf(hosts, own, scope.turn) : [],
    });
    const whenOf = (disturbs: Finding["disturbs"]): string =>
      `at the end, when it leaves the cluster and is reset${disturbs === "nothing" ? ", unless it is dead" : ""}`;
    this.add(REMOVALS, {
      changed: removals.map(({ node }) => ({ action: "remove", key: `node ${node}`, hosts: [] })),
      order: removals.map(({ node, disturbs }) => ({ hosts: [node], disturbs: [disturbs], when: whenOf(disturbs) })),
    });
    this.unexplained.push(...inputRows(update).map((row) => ({ ...row, hosts })));
  }

  addRemoved(type: string, before: Inputs, after: Inputs): void {
    const [old, wanted] = [before, after].map((inputs) => read(inputs, termsOf(type).parts ?? (() => undefined)));
    if (!Array.isArray(old) || !Array.isArray(wanted)) return;
    const gone = old.filter((key) => !wanted.includes(key));
    this.add(REMOVALS, { changed: gone.map((key) => ({ action: "remove", key, hosts: [] })) });
  }

  /** Gives what has been collected since the last call. */
  async take(): Promise<Changes> {
    const takenOver = (await Promise.all(this.takenOver.splice(0))).filter((name) => name !== undefined);
    this.add(OTHERS, { takenOver });
    // Control planes come in their turns, and the others in whichever order Pulumi has asked.
    const hostOf = ({ rank, changes }: Part): string =>
      rank === rankOf(TYPES.controlPlaneNode) ? "" : (changes.order[0]?.hosts[0] ?? "");
    const parts = this.parts.toSorted((a, b) => a.rank - b.rank || byName(hostOf(a), hostOf(b)));
    const all = mergeChanges(parts.map(({ changes }) => changes));
    const isExplained = all.changed.length + all.added.length > 0;
    const { changed } = isExplained ? all : mergeChanges([{ ...NOTHING, changed: this.unexplained }]);
    [this.parts, this.unexplained] = [[], []];
    // A host that restarts something needs no second row for the rest of its update.
    const disturbed = new Set(all.order.flatMap(({ hosts, disturbs }) => (disturbs[0] === "nothing" ? [] : hosts)));
    const order = all.order
      .map((step) => ({
        ...step,
        hosts: step.hosts.filter((host) => step.when || step.disturbs[0] !== "nothing" || !disturbed.has(host)),
      }))
      .filter(({ hosts }) => hosts.length > 0);
    return { ...all, changed: changed.toSorted((a, b) => byName(a.key, b.key)), order };
  }

  private rowsOf(update: Update): Row[] {
    const { settings, contents, derived = [] } = termsOf(update.type);
    const rowsIn = (readers: Terms<unknown>["settings"], toRows: typeof settingRows): Row[] =>
      Object.entries(readers ?? {}).flatMap(([key, reader]) =>
        toRows(key, read(update.before, reader), read(update.after, reader), this.secrets),
      );
    const rows = [...rowsIn(settings, settingRows), ...rowsIn(contents, contentRows)];
    return rows.length > 0 || !(settings || contents) ? rows : inputRows(update, derived);
  }

  private add(rank: number, changes: Partial<Changes>): void {
    this.parts.push({ rank, changes: { ...NOTHING, ...changes } });
  }
}

/** For a change that no table explains, such as one that a new release brings. */
function inputRows({ type, paths }: Update, except: string[] = []): Row[] {
  const keys = inputKeysOf(paths).filter((key) => !except.includes(key));
  return keys.map((key) => ({ action: "change", key: `the input ${key} of ${type.split(":").at(-1)}` }));
}

/** A resource of the whole cluster has no host of its own, and so a step only where it has findings. */
function stepsOf(hosts: string[], planned: Finding[] | undefined, when?: string): RolloutStep[] {
  if (!planned) return hosts.length > 0 ? [{ hosts, disturbs: [NOT_KNOWN] }] : [];
  return [...new Set([...hosts, ...planned.map(({ node }) => node)])].map((host) => {
    const kinds = planned.flatMap(({ node, disturbs, alsoDisturbs = [] }) =>
      node === host ? [disturbs, ...alsoDisturbs] : [],
    );
    const disturbs = [...new Set(kinds)].filter((kind) => kind !== "nothing").sort();
    return disturbs.length > 0 ? { hosts: [host], disturbs, when } : { hosts: [host], disturbs: ["nothing"] };
  });
}
