import { Failure, fingerprint, isTree } from "../base";
import { mergeSsh } from "../spec/merge-ssh";
import type { SshOptions } from "../spec/schema/cluster";

/** A machine, and how to log in to it. */
export interface Host {
  /** For messages. */
  name: string;
  address: string;
  ssh: SshOptions;
}

export const isHost = (value: unknown): value is Host =>
  isTree(value) && Boolean(value.ssh) && typeof value.address === "string";

/** The machines that some inputs name, at any depth. */
export function hostsIn(value: unknown): Host[] {
  if (isHost(value)) return [value];
  return isTree(value) || Array.isArray(value) ? Object.values(value).flatMap(hostsIn) : [];
}

/** Nothing is known about the host. That never means that it is gone. */
export class Unreachable extends Failure {
  constructor(
    what: string,
    reason: string,
    fix: string,
    /** Whether waiting may help, as with a machine that is still booting. */
    readonly retryable: boolean = false,
  ) {
    super(what, reason, fix);
  }
}

/** Something failed on a host that can still be reached, so it may be undone there. */
export const failedOnHost = (error: unknown): error is Failure =>
  error instanceof Failure && !(error instanceof Unreachable);

export function connectionLost(name: string, reason: string): Unreachable {
  const fix = "check the machine and the link, then try again";
  return new Unreachable(`${name}: the connection was lost`, reason, fix, true);
}

/** A refusal stands for the whole run, since repeating a wrong password can lock an account. */
export const isRetryable = (error: unknown): boolean => !(error instanceof Unreachable) || error.retryable;

export function hostOf(name: string, address: string, shared?: SshOptions, own?: SshOptions): Host {
  return { name, address, ssh: mergeSsh(shared, own) };
}

/** Identifies the route to a machine. Sites behind different jump hosts may use the same addresses. */
export function wayTo({ host, port = 22, jump = [], configFile }: SshOptions): string {
  const hops = jump.map((hop) => (typeof hop === "string" ? hop.replace(/^.*@/, "") : [hop.host, hop.port]));
  return fingerprint([host, port, hops, configFile]);
}
