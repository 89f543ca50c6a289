import { cluster } from "./cluster";
import { clusterServices } from "./cluster-services";
import { hostChecks } from "./host-checks";
import { imageCheck } from "./image-check";
import type { Inputs, Kind } from "./kind";
import { controlPlaneNode, workerNode } from "./member";
import { mirrorCredentials } from "./mirror-credentials";
import { mirrorHandover } from "./mirror-handover";
import { mirrorImages } from "./mirror-images";
import { nodeRuntime } from "./node-runtime";
import { podRanges } from "./pod-ranges";
import { podRoutes } from "./pod-routes";
import { registry } from "./registry";
import { upgrade } from "./upgrade";
import { workloads } from "./workloads";

export type AnyKind = Kind<Inputs, Record<string, unknown>, unknown>;

export const KINDS = [
  hostChecks,
  mirrorCredentials,
  registry,
  mirrorHandover,
  mirrorImages,
  imageCheck,
  nodeRuntime,
  cluster,
  upgrade,
  controlPlaneNode,
  workerNode,
  clusterServices,
  workloads,
  podRanges,
  podRoutes,
] as unknown as AnyKind[];
