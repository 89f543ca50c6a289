import type { Failure } from "../base/failure";
import type { Finding, Notice } from "../drift/finding";
import type { Repairing } from "../drift/policy";
import type { HostRole, Stamp } from "../host/stamp";
import type { DriftOptions } from "../run/options";
import type { Observer, Run } from "../run/run";
import type { HostCheckName } from "../spec/schema/cluster";
import type { Host } from "../ssh/host";

export interface Inputs {
  /**
   * How to reach the world: logins, the bundle's path, and the like. It says nothing about what is wanted,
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

export interface Step<I, O> extends Repairing {
  run: Run;
  id: string;
  /** `project/stack`. */
  stack: string;
  old?: Old<I, O>;
  /** Says that the world has been changed, so that the state keeps this resource even if a Create now fails. */
  touched(): void;
}

/** The one shape of every custom resource. `W` is the part of the world that it looks at. */
export interface ResourceType<I extends Inputs, O, W> {
  type: string;
  secretOutputs?: (keyof O & string)[];
  /** The machine that this resource keeps on the roster. */
  claim?(inputs: I): { hostRole: HostRole; host: Host };
  /** Puts on the roster what else a later Delete must leave alone. */
  enrol?(inputs: I, roster: Run["roster"]): void;
  /**
   * The inputs that `observe`, `refuse` and `isOtherMachine` read, where that is not all. The others may be unknown
   * then, so that even a first preview, which does not know the mirror's credentials, looks at every host.
   */
  needs?(inputs: I): unknown;
  /** The rows of a review that it fills: nodes, the mirror or the cluster. */
  covers?(inputs: I): Partial<Record<"node" | "mirror" | "cluster", string>>;
  /** Changes nothing. A `Failure` here means "cannot look", and never "gone". */
  observe(inputs: I, look: Observer): Promise<W>;
  /** The parts of the world that could not be seen, where the rest could. */
  unseen?(world: W, isNew: boolean, inputs: I): Failure[];
  /** The stamp on the machine that `claim` names. */
  stampIn?(world: W): Stamp | undefined;
  /** Pure. */
  compare(inputs: I, world: W): Finding[];
  /** What is due in the outputs, which no look at the world can show. */
  stale?(inputs: I, old: Old<I, O>, world?: W): Finding[];
  /** For a new resource: how something that Airlock did not make differs from the spec. It may read unknown values. */
  takeover?(inputs: I, world: W): Finding[];
  /** What the user should know before this run starts. */
  explain?(inputs: I, world: W, stack: string): string[];
  /** When a step of its own that disturbs something comes. */
  turn?(inputs: I): string;
  /** What is wrong and not Airlock's to repair. It gives a warning, and no update. */
  notice?(inputs: I, world: W, stack: string): Notice[];
  /** What this run will do by deleting other resources, of which a preview hears nothing. */
  foresee?(inputs: I, world: W, stack: string): Finding[];
  /** Changes that cannot be made, even where the world cannot be seen. `inputs` may hold unknown values. */
  refuseChange?(old: Old<I, O>, inputs: I, world?: W): Failure[];
  /** Reasons not to touch this world. */
  refuse?(inputs: I, world: W, stack: string, old?: Old<I, O>): Failure[];
  /** Whether the inputs now lead to another machine, which makes a replacement. */
  isOtherMachine?(inputs: I, world: W, old: Old<I, O>): boolean;
  /** Whether the inputs make a replacement, on no machine's account. */
  isReplaced?(inputs: I, old: Old<I, O>): boolean;
  deleteBeforeReplace?: boolean;
  /** The outputs in a preview. All that can be known must be, or every dependent shows a change. */
  predict(inputs: I, old?: Old<I, O>): O;
  /** Idempotent. It is both Create and Update, so the next run finishes one that died. */
  converge(inputs: I, world: W, step: Step<I, O>): Promise<O>;
  remove(inputs: I, step: Step<I, O>): Promise<void>;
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
