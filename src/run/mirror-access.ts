import { Failure, type Login } from "../base";
import type { Route } from "../oci/registry/agents";
import { Registry } from "../oci/registry/client";
import { dockerLogins } from "../oci/registry/docker-login";
import type { Connection } from "../ssh/connection";
import type { Host } from "../ssh/host";
import { NotCovered } from "./not-covered";

/** How the machine that runs Pulumi reaches a mirror. */
export interface MirrorRoute {
  ca?: string;
  proxy?: string;
  via?: Host;
}

export interface MirrorLogins extends MirrorRoute {
  url: string;
  pushUrl: string;
  /** What findings call it, if it is a further machine of the mirror. */
  name?: string;
  pull?: Login;
  push?: Login;
  /** In a baseline, in place of `pull`. */
  needsLogin?: boolean;
}

/** What findings call it. */
export const MIRROR = "mirror";

export const nameOfMirror = ({ name = MIRROR }: Pick<MirrorLogins, "name"> = {}): string => name;

/** For `catch`: says at which mirror something failed. */
export const atMirror =
  (access?: MirrorLogins) =>
  (error: unknown): never => {
    if (!(error instanceof Failure) || error.what.startsWith(`${nameOfMirror(access)}: `)) throw error;
    const what = `${nameOfMirror(access)}: ${error.what}`;
    throw new (error instanceof NotCovered ? NotCovered : Failure)(what, error.reason, error.fix);
  };

type Connect = (host: Host) => Connection;

export function routeOf({ ca, proxy, via }: MirrorRoute, connect: Connect): Route {
  return { ca, proxy, tunnel: via && ((host, port) => connect(via).tunnel(host, port)) };
}

/** Asks as a node would: at the same address, with the same credentials. */
export function puller(access: MirrorLogins, connect: Connect, signal?: AbortSignal): Registry {
  return new Registry(new URL(access.url).origin, { ...routeOf(access, connect), login: access.pull, signal });
}

export function pusher(access: MirrorLogins, connect: Connect, signal?: AbortSignal): Registry {
  const { origin, host } = new URL(access.pushUrl);
  const stored = dockerLogins(host);
  const login =
    access.push ?? (async (path: string): Promise<Login | undefined> => (await stored(path)) ?? access.pull);
  return new Registry(origin, { ...routeOf(access, connect), login, signal });
}
