import type { Failure } from "../base";
import type { Fact, Finding, Notice, Repairing } from "../drift";
import { unheld } from "../drift";
import type { Survey } from "../host/survey/survey";
import type { DriftOptions } from "../run/options";
import type { RosterScope } from "../run/roster";
import type { Observer, Run } from "../run/run";
import type { HostCheckName } from "../spec/schema/cluster";
import type { Host } from "../ssh/host";

export interface Inputs {
  /**
   * How to reach the machines: credentials, the bundle's path, and the like. It says nothing about what is wanted,
   * so a change to it is no diff, and the newest is used even to compare with old inputs.
   */
  access: Partial<DriftOptions>;
}

/** The resource as the stack's state has it. After a Create that failed half-way, the outputs are empty. */
export interface Old<I, O> {
  id: string;
  inputs: I;
  outputs: Partial<O>;
}

export interface Step<I = unknown, O = unknown> extends Repairing {
  run: Run;
  id: string;
  /** `project/stack`. */
  stack: string;
  old?: Old<I, O>;
  /** Says that the world has been changed, so that the state keeps this resource even if a Create now fails. */
  touched(): void;
}

/** What a resource stands for. It is known from the inputs alone. */
export interface Scope extends RosterScope {
  /** The rows of a report that it fills. */
  rows?: Partial<Record<"node" | "mirror" | "cluster", string>>;
  /** When its disruptive changes happen in the rolling update, in words for the preview. */
  turn?: string;
}

/** What `observe` gives, beside whatever else the resource needs. */
export interface Observed {
  /** Of the machine in its scope. */
  survey?: Survey;
  /** The parts that could not be seen, where the rest could. */
  unseen?: Failure[];
}

export interface Comparison {
  findings?: Finding[];
  /** What is wrong and not Airlock's to repair. It gives a warning, and no update. */
  notices?: Notice[];
  /** What this run will do by deleting other resources, since a preview never calls Delete. */
  removals?: Finding[];
}

/** What follows from the old state and the new inputs together. */
export interface Diff {
  refusals?: Failure[];
  replace?: boolean;
  /** What is due in the outputs, which no survey of the machines can show. */
  renewals?: Finding[];
  /** What the user should know before this run starts. */
  notes?: string[];
}

/** Gives reasons not to go on. */
export type RefusalRule<I, O, W> = (inputs: I, world: W, state: { stack: string; old?: Old<I, O> }) => Failure[];

/** `world` is absent where it could not be seen. */
export type DiffRule<I, O, W> = (inputs: I, old: Old<I, O>, world: W | undefined, stack: string) => Diff;

/**
 * A custom resource, with its inputs, its outputs, and the part of the world that it looks at. All but `observe`,
 * `converge` and `remove` are pure. None need look for values that a preview does not know, as the provider passes
 * over whatever would read one. Only `predict` gets them.
 */
export interface ResourceType<I extends Inputs, O = NoOutputs, W extends object = object> {
  type: string;
  secretOutputs?: (keyof O & string)[];
  scope?(inputs: I): Scope;
  /** The inputs that `observe` reads, where that is not all. So even a first preview, which lacks some, looks at every host. */
  needs?(inputs: I): unknown;
  /** Changes nothing. A `Failure` here means "cannot look", and never "gone". */
  observe?(inputs: I, observer: Observer, isNew: boolean): Promise<W & Observed>;
  compare?(inputs: I, world: W, stack: string): Comparison;
  /** For the summary of a site in a review: what is so, whether or not it is wrong. */
  facts?(inputs: I, world: W): Fact[];
  /** In place of `compare` for a new resource: how something that Airlock did not make differs from the spec. */
  takeover?(inputs: I, world: W): Finding[];
  /** They are tried one by one, in a preview and again before `converge`. */
  refusals?: RefusalRule<I, O, W>[];
  /** Several rules are tried one by one, like `refusals`. */
  diff?: DiffRule<I, O, W> | DiffRule<I, O, W>[];
  /** The outputs in a preview. All that can be known must be, or every dependent shows a change. */
  predict?(inputs: I, old?: Old<I, O>): O;
  /** Idempotent. It is both Create and Update, so the next run finishes one that died. */
  converge?(inputs: I, world: W, step: Step<I, O>): Promise<O>;
  remove?(inputs: I, step: Step<I, O>): Promise<void>;
}

export type NoOutputs = Record<string, never>;

/** The outputs of a resource that lives on one machine. */
export interface MachineOutputs {
  machineId: string;
}

export interface MachineAccess extends DriftOptions {
  host: Host;
  bundle: string;
  adopt: boolean;
  waived: HostCheckName[];
}

/** Whether any of the findings is neither accepted nor deferred. */
export const needsRepair = (step: Pick<Step, "applyPolicy">, findings: Finding[]): boolean =>
  unheld(step.applyPolicy(findings)).length > 0;
