import type { RuntimeKind } from "../spec/schema/cluster";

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
