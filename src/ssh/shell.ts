import type { Readable } from "node:stream";
import type { Script } from "../base";
import type { Host } from "./host";

/** Runs scripts as root on one host. Code that guards data asks for no more, so that it can be tested without a machine. */
export interface Shell {
  readonly name: string;
  readonly host: Host;
  /** Gives the exit code, whatever it is. */
  attempt(script: Script, options?: RunOptions): Promise<Result>;
  /** Gives the output. If the script fails, the error says "cannot", and then `action`. */
  run(action: string, script: Script, options?: RunOptions): Promise<string>;
}

export interface Result {
  code: number;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  /** The script's standard input. */
  input?: Readable | string;
  /** How long the script may go with no bytes moving either way. Each wait before it starts has the same limit. */
  seconds?: number;
}
