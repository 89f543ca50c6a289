import { containerd } from "./containerd/driver";
import { crio } from "./crio/driver";
import { docker } from "./docker/driver";
import type { Daemon, DriverSettings } from "./driver";

/** By `runtime.kind`. A new runtime is a folder beside these, and a line here. */
export const RUNTIMES = { containerd, "cri-o": crio, docker };

export type RuntimeKind = keyof typeof RUNTIMES;
export type RuntimeSettings = DriverSettings & { kind: RuntimeKind };

export const RUNTIME_KINDS = Object.keys(RUNTIMES) as RuntimeKind[];
export const DRIVERS = Object.values(RUNTIMES);
export const DAEMONS: Daemon[] = DRIVERS.flatMap(({ daemons }) => daemons);
export const RUNTIME_UNITS = DAEMONS.map(({ unit }) => unit);

/** In the order that they start. */
export const unitsOf = (kind: RuntimeKind): string[] => RUNTIMES[kind].daemons.map(({ unit }) => unit);
/** The one that runs the containers. */
export const mainUnitOf = (kind: RuntimeKind): string => RUNTIMES[kind].daemons[0].unit;
export const criSocket = (kind: RuntimeKind): string => `unix://${RUNTIMES[kind].socket}`;
