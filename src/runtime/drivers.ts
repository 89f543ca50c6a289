import type { Tree } from "../base/data";
import type { Program } from "../images/lock";
import type { Login, RuntimeKind, RuntimeSpec } from "../spec/schema/cluster";

// What differs between the runtimes, apart from their files.

export const CONTAINERD = "containerd.service";
export const CRIO = "crio.service";
export const DOCKER = "docker.service";
export const CRI_DOCKER = "cri-docker.service";

export interface RuntimeTraits {
  name: string;
  /** In the order that they start. The first runs the containers. */
  units: [string, ...string[]];
  socket: string;
  config: string;
}

export const RUNTIMES: Record<RuntimeKind, RuntimeTraits> = {
  containerd: {
    name: "containerd",
    units: [CONTAINERD],
    socket: "/run/containerd/containerd.sock",
    config: "/etc/containerd/config.toml",
  },
  // Named to be read last.
  "cri-o": {
    name: "CRI-O",
    units: [CRIO],
    socket: "/run/crio/crio.sock",
    config: "/etc/crio/crio.conf.d/99-zz-airlock.conf",
  },
  docker: {
    name: "Docker",
    units: [DOCKER, CRI_DOCKER],
    socket: "/run/cri-dockerd.sock",
    config: "/etc/docker/daemon.json",
  },
};
export const RUNTIME_UNITS = Object.values(RUNTIMES).flatMap(({ units }) => units);

export const criSocket = (kind: RuntimeKind): string => `unix://${RUNTIMES[kind].socket}`;

/** What a node needs in order to pull from the mirror. */
export interface MirrorTrust {
  url: string;
  ca?: string;
  pull?: Login;
  /** Someone else's registry may want a token, which containerd gets only with a login in its main config. */
  existing?: boolean;
  /** For each upstream registry, the folders at the mirror that its names lead to. */
  redirect: Record<string, string[]>;
}

export interface RuntimeSettings {
  kind: RuntimeKind;
  version: string;
  sandboxImage: string;
  settings: Tree;
  programs: Program[];
  mirror?: MirrorTrust;
  /** The machine has the runtime of its own. */
  adopted?: true;
  proxy?: RuntimeSpec["proxy"];
  /** For CRI-O, whose pins are a list of names in its config. */
  pinned?: string[];
  /** Found on the machine, and not in the spec. So it has no part in a generation's id. */
  selinux?: true;
}
