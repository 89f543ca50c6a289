import type { Connection } from "./connection";

/** Runs scripts as root on one host. Code that guards data asks for no more, so that it can be tested without a machine. */
export type Shell = Pick<Connection, "name" | "host" | "attempt" | "run">;
