import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import {
  Failure,
  failIfAny,
  hasUnknown,
  type Progress,
  requireFormat,
  type Secrets,
  type Tree,
  whenKnown,
} from "../base";
import type { Fact } from "../drift";
import { abridged, applyPolicy, changeOf, type Finding, finding, placeOf, unheld } from "../drift";
import { readStamp, type Stamp } from "../host/stamp";
import type { Survey } from "../host/survey/survey";
import { type AnyResourceType, RESOURCE_TYPES } from "../resources/all";
import { refuseDecommissionInUp, refuseDecommissionOfOther } from "../resources/decommission";
import type { Diff, Inputs, Observed, Old, Scope, Step } from "../resources/resource-type";
import type { Run } from "../run/run";
import { type Change, changesBetween } from "./diff";
import { Inspector, policyOf, refuseDisruption } from "./inspector";
import { Masking } from "./masking";
import { fileSink, Reporter, type Sink, type Verdict } from "./reporter";
import { Summary } from "./summary";

/** Format 1 differs only in how its keys are packed, so it is read too. */
const STATE_FORMAT = 2;

/** A Create that failed after it had changed a machine. The state keeps the resource, so that it can be finished or removed. */
export class PartialFailure extends Error {
  constructor(
    readonly id: string,
    override readonly cause: unknown,
  ) {
    super("a resource was only partly created");
  }
}

export interface StoredResource {
  id: string;
  inputs: Tree;
  outputs: Tree;
}

export interface ResourceDiff {
  changes: [string, Change][];
  replace: boolean;
  deleteBeforeReplace: boolean;
}

type OldState = Old<Inputs, Tree>;

function parseUrn(urn: string): { resource: AnyResourceType; stack: string } {
  const [stack = "", project, types = ""] = urn.replace(/^urn:pulumi:/, "").split("::");
  const type = types.split("$").at(-1);
  const resource = RESOURCE_TYPES.find((candidate) => candidate.type === type);
  if (!resource)
    throw new Failure(
      `this release of Airlock has no resource ${type}`,
      undefined,
      "use the release that made this stack, or a later one",
    );
  return { resource, stack: `${project}/${stack}` };
}

/** What is wanted, without the adapter's own keys. */
function inputsOf({ drift: _drift, format: _format, ...inputs }: Tree): Inputs {
  return inputs as unknown as Inputs;
}

function storedInputs(urn: string, inputs: Tree): Inputs {
  if (inputs.format !== 1) requireFormat(`the state of ${urn}`, inputs.format, STATE_FORMAT);
  return inputsOf(inputs);
}

function oldOf(urn: string, { id, inputs, outputs }: StoredResource): OldState {
  return { id, inputs: storedInputs(urn, inputs), outputs };
}

const changesIn = (before: Inputs, after: Inputs): [string, Change][] =>
  changesBetween({ ...before, access: null }, { ...after, access: null });

const scopeOf = (resource: AnyResourceType, inputs: Inputs): Scope => resource.scope?.(inputs) ?? {};

const stampIn = ({ machine }: Scope, world?: Observed): Stamp | undefined =>
  machine && world?.survey && readStamp(world.survey, machine.hostRole);

/** A rule that reads what a preview does not know is skipped, and runs during `pulumi up`. */
function refusalsOf(
  resource: AnyResourceType,
  inputs: Inputs,
  world: Observed,
  stack: string,
  old?: OldState,
): Failure[] {
  return (resource.refusals ?? []).flatMap(
    (rule) => whenKnown(inputs, (known) => rule(known, world, { stack, old })) ?? [],
  );
}

function diffOf(
  resource: AnyResourceType,
  inputs: Inputs,
  old: OldState,
  world: Observed | undefined,
  stack: string,
): Diff {
  const diffs = [resource.diff ?? []]
    .flat()
    .flatMap((rule) => whenKnown(inputs, (known) => rule(known, old, world, stack)) ?? []);
  return { ...Object.assign({}, ...diffs), refusals: diffs.flatMap(({ refusals = [] }) => refusals) };
}

function factsOf(resource: AnyResourceType, inputs: Inputs, world: Observed): Fact[] {
  return [...(world.survey ? [{ kind: "answer" } as const] : []), ...(resource.facts?.(inputs, world) ?? [])];
}

/** A member that moves to another address is drained at the old one first. */
function drainOf({ rows, machine }: Scope): Finding[] {
  if (!rows?.node || !machine?.deleteBeforeReplace) return [];
  const [found, wanted] = ["on the old machine", "on the new one"];
  return [finding({ node: rows.node, target: { kind: "node" }, found, wanted, disturbs: "drain" })];
}

/** Maps observe, compare, converge and remove onto Pulumi's steps, for every kind of resource. */
export class Adapter {
  /** Drift stays in the state's inputs after its repair, so Diff trusts only what this process found. */
  private readonly verdicts = new Map<string, Verdict | undefined>();
  private readonly reporter: Reporter;
  /** The URNs at which a refresh has found drift. */
  private readonly refreshed = new Set<string>();
  private readonly summary: Summary;
  private readonly masking: Masking;
  readonly inspector: Inspector;

  constructor(
    private readonly run: Run,
    private readonly secrets: Secrets,
    sink: Sink | undefined = fileSink(run.options.reviewFile),
  ) {
    this.masking = new Masking(run, secrets);
    this.reporter = new Reporter(secrets, sink);
    this.summary = new Summary(secrets);
    this.inspector = new Inspector(run, this.reporter);
  }

  /** Gives the inputs, with `drift` added where the world matches neither the old inputs nor the new. */
  async check(urn: string, olds: Tree, news: Tree, progress: Progress): Promise<Tree> {
    const { resource, stack } = this.place(urn);
    refuseDecommissionInUp(this.run.options, stack);
    const checked = { ...inputsOf(news), format: STATE_FORMAT };
    const inputs = this.masking.prepare(resource.type, inputsOf(news));
    const scope = scopeOf(resource, inputs);
    this.run.roster.claim(scope);
    if (Object.keys(olds).length === 0) {
      // The second half of a replacement has been reported in Diff.
      if (!this.verdicts.has(urn)) {
        this.reporter.about(inputs).notBuilt(scope.rows);
        this.summary.addNew(resource.type, inputs, this.takenOver(scope, inputs, stack));
      }
      this.verdicts.set(urn, undefined);
      const world = await this.inspector.see(resource, inputs, progress, true);
      if (!world) return checked;
      this.reporter.takeover(whenKnown(inputs, (known) => resource.takeover?.(known, world)) ?? [], progress);
      this.reporter.about(inputs).refuse(refusalsOf(resource, inputs, world, stack));
      return checked;
    }
    const before = this.masking.prepare(resource.type, { ...storedInputs(urn, olds), access: checked.access });
    const verdict = await this.inspector.verdict(resource, before, inputs, stack, progress);
    this.verdicts.set(urn, verdict);
    return { ...checked, ...this.driftInput(verdict) };
  }

  async diff(
    urn: string,
    stored: StoredResource,
    news: Tree,
    ignored: string[],
    progress: Progress,
  ): Promise<ResourceDiff> {
    const { resource, stack } = this.place(urn);
    const [stated, wanted] = [storedInputs(urn, stored.inputs), inputsOf(news)];
    const old = { ...stored, inputs: this.masking.prepare(resource.type, stated) };
    const inputs = this.masking.prepare(resource.type, wanted);
    const reporter = this.reporter.about(inputs);
    const changes = changesIn(stated, wanted);
    // A refresh asks for a diff with no Check before it, and must neither refuse nor replace.
    const verdict = this.verdicts.get(urn);
    if (!verdict) {
      // The engine passes what was read as the old side, and inverts the answer.
      if (this.refreshed.has(urn) && !ignored.includes("drift")) changes.push(["drift", "delete"]);
      return { changes, replace: false, deleteBeforeReplace: false };
    }

    const world = await this.inspector.see(resource, inputs, progress, false);
    const diff = diffOf(resource, inputs, old, world, stack);
    const { refusals = [], notes = [], renewals: stale = [] } = diff;
    reporter.refuse(refusals);
    const [before, scope] = [scopeOf(resource, old.inputs), scopeOf(resource, inputs)];
    if (diff.replace && !scope.machine) return { changes, replace: true, deleteBeforeReplace: false };
    const [was, is] = [before, scope].map(({ machine }) => machine?.host.address);
    // A new address that does not answer yet is a machine that is still booting.
    const replace = world ? diff.replace === true : !hasUnknown(is) && was !== is;
    if (world) reporter.refuse(refusalsOf(resource, inputs, world, stack, replace ? undefined : old));
    for (const text of notes) progress.info(text);
    const drift = ignored.includes("drift") ? [] : verdict.drift;
    const planned = replace ? (was === is ? [] : drainOf(scope)) : verdict.planned;
    reporter.cover(before.rows);
    if (world && reporter.isReview) reporter.facts(factsOf(resource, old.inputs, world));
    if (replace) progress.warn("This is a different machine, so it is set up from scratch.");
    const shown = replace && !reporter.isReview ? [] : [...drift, ...stale];
    reporter.tell({ ...verdict, drift: shown, planned }, progress, before.rows?.mirror ? "Mirror" : undefined);
    if (changes.length > 0 || planned.length > 0 || replace)
      this.summary.addUpdate({
        ...{ type: resource.type, scope, before: stated, after: wanted, removals: verdict.removals },
        isReplaced: replace,
        paths: changes.map(([path]) => path),
        planned: verdict.sure || replace ? planned : undefined,
      });
    this.summary.addRemoved(resource.type, stated, wanted);
    if (!reporter.isReview) failIfAny(refuseDisruption(planned, policyOf(inputs)));
    if (unheld(drift).length > 0) changes.push(["drift", "add"]);
    if (stale.length > 0) changes.push(["renewal", "update"]);
    const stamp = stampIn(scope, world);
    if (stamp && stamp.id !== stored.id && !replace) {
      progress.warn(
        `${stamp.node}: an interrupted run or another state of ${stamp.stack} has stamped it, so pulumi up takes it back.`,
      );
      changes.push(["stamp", "update"]);
    }
    return { changes, replace, deleteBeforeReplace: replace && scope.machine?.deleteBeforeReplace === true };
  }

  /** Says once what the program changes, in all the resources that have been checked since the last call. */
  async summarize(progress: Progress): Promise<void> {
    this.reporter.summarize(await this.summary.take(), progress);
  }

  predict(urn: string, news: Tree, stored?: StoredResource): Tree {
    return this.outputs(urn, this.place(urn).resource.predict?.(inputsOf(news), stored && oldOf(urn, stored)));
  }

  /** Create, or with `stored`, Update. */
  async converge(
    urn: string,
    news: Tree,
    asked: Progress,
    stored?: StoredResource,
  ): Promise<{ id: string; outputs: Tree }> {
    const { resource, stack } = this.place(urn);
    const progress = this.haltable(asked);
    const id = stored?.id ?? randomUUID();
    const old = stored && oldOf(urn, stored);
    const inputs = this.masking.prepareChange(resource.type, inputsOf(news), old?.inputs);
    let touched = false;
    const touch = (): void => {
      touched = true;
    };
    try {
      const world = (await resource.observe?.(inputs, this.run.freshObserver(progress, !old), !old)) ?? {};
      const scope = scopeOf(resource, inputs);
      failIfAny(refusalsOf(resource, inputs, world, stack, old));
      if (!old || changesIn(old.inputs, inputs).length > 0) await this.masking.noteChange(inputs, progress);
      const outputs = await resource.converge?.(inputs, world, {
        ...progress,
        run: this.run,
        id,
        stack,
        old,
        touched: touch,
        // A machine with no stamp has nothing of the user's to keep.
        applyPolicy: (findings) =>
          scope.machine && !stampIn(scope, world) && !old ? findings : applyPolicy(findings, policyOf(inputs)),
      });
      // Such as a renewed certificate, whose date a baseline has too.
      if (old && changesBetween(old.outputs, outputs ?? {}).length > 0) await this.masking.noteChange(inputs, progress);
      return { id, outputs: this.outputs(urn, outputs) };
    } catch (error) {
      // A failed Update leaves the old inputs in the state, so the next run sees the same change again.
      throw touched && !old ? new PartialFailure(id, this.causeOf(error)) : this.causeOf(error);
    }
  }

  /** Reports drift, and changes nothing else in the state: a resource that is missing from a machine is repaired, never forgotten. */
  async read(urn: string, stored: StoredResource, progress: Progress): Promise<StoredResource> {
    if (Object.keys(stored.inputs).length === 0) {
      throw new Failure(
        "Airlock's resources cannot be imported",
        "pulumi up itself takes over the machines that Airlock has set up",
        "run pulumi up, with adopt: true if another stack set them up",
      );
    }
    const { inputs } = oldOf(urn, stored);
    const { resource, stack } = this.place(urn);
    const prepared = this.masking.prepare(resource.type, inputs);
    const verdict = await this.inspector.verdict(resource, prepared, prepared, stack, progress);
    this.reporter.tell(verdict, progress);
    const found = this.driftInput(verdict);
    if (found.drift) this.refreshed.add(urn);
    return { ...stored, inputs: { ...inputs, format: STATE_FORMAT, ...found } };
  }

  async remove(urn: string, stored: StoredResource, progress: Progress): Promise<void> {
    const { resource, stack } = this.place(urn);
    const old = oldOf(urn, stored);
    const step: Step<Inputs, Tree> = {
      ...this.haltable(progress),
      run: this.run,
      id: stored.id,
      stack,
      old,
      touched: () => {},
      applyPolicy: (all) => all,
    };
    // A wrong name must stop the destroy at its first resource, and not only at the first machine.
    refuseDecommissionOfOther(step);
    await this.masking.noteChange(old.inputs, step);
    await resource.remove?.(old.inputs, step).catch((error: unknown) => Promise.reject(this.causeOf(error)));
  }

  private driftInput({ drift }: Verdict): Tree {
    const findings = abridged(unheld(drift));
    if (findings.length === 0) return {};
    const redact = (text: string): string => this.secrets.redact(text);
    return { drift: Object.fromEntries(findings.map((each) => [redact(placeOf(each)), redact(changeOf(each))])) };
  }

  /** The machine's name, if this stack has stamped it although its resource is new. */
  private async takenOver({ machine }: Scope, inputs: Inputs, stack: string): Promise<string | undefined> {
    if (!machine || hasUnknown(machine.host) || !this.inspector.isLive(policyOf(inputs).live)) return undefined;
    const nameIfOurs = (survey: Survey): string | undefined =>
      readStamp(survey, machine.hostRole)?.stack === stack ? machine.host.name : undefined;
    // Whoever needs the survey reports its failure.
    return this.run
      .survey(machine.host)
      .then(nameIfOurs)
      .catch(() => undefined);
  }

  private haltable(progress: Progress): Progress {
    this.run.halted.throwIfAborted();
    const signal = AbortSignal.any([progress.signal, this.run.halted]);
    setMaxListeners(0, signal);
    return { ...progress, signal };
  }

  /** Whatever fails after a lock was lost only follows from that. */
  private causeOf(error: unknown): unknown {
    return this.run.halted.aborted ? this.run.halted.reason : error;
  }

  private place(urn: string): ReturnType<typeof parseUrn> {
    const parsed = parseUrn(urn);
    this.run.stack = parsed.stack;
    return parsed;
  }

  private outputs(urn: string, outputs: Tree = {}): Tree {
    for (const key of this.place(urn).resource.secretOutputs ?? []) this.secrets.add(outputs[key]);
    return outputs;
  }
}
