import { addonObjects } from "./addon-objects";
import { addonRelease } from "./addon-release";
import { builtImage } from "./built-image";
import { cluster } from "./cluster";
import { clusterServices } from "./cluster-services";
import { guestPool } from "./guest-pool";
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
import { poolLogin } from "./pool-login";
import { registry } from "./registry";
import { registryCheck } from "./registry-check";
import { registryImage } from "./registry-image";
import { secretEncryption } from "./secret-encryption";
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
  secretEncryption,
  workloads,
  podRanges,
  podRoutes,
  poolLogin,
  guestPool,
  addonRelease,
  addonObjects,
  registryImage,
  registryCheck,
  builtImage,
] as unknown as AnyKind[];
