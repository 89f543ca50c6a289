import { addonObjects } from "./addon/objects";
import { addonRelease } from "./addon/release";
import { cluster } from "./cluster/cluster";
import { secretEncryption } from "./cluster/secret-encryption";
import { clusterServices } from "./cluster/services";
import { timers } from "./cluster/timers";
import { upgrade } from "./cluster/upgrade";
import { workloads } from "./cluster/workloads";
import { hostChecks } from "./host-checks";
import { controlPlaneNode, workerNode } from "./member/member";
import { builtImage } from "./mirror/built-image";
import { mirrorCredentials } from "./mirror/credentials";
import { mirrorHandover } from "./mirror/handover";
import { imageCheck } from "./mirror/image-check";
import { mirrorImages } from "./mirror/images";
import { registry } from "./mirror/registry";
import { registryCheck } from "./mirror/registry-check";
import { registryImage } from "./mirror/registry-image";
import { replicaCertificate } from "./mirror/replica-certificate";
import { podRanges } from "./network/pod-ranges";
import { podRoutes } from "./network/pod-routes";
import { guestPool } from "./pool/guest-pool";
import { poolLogin } from "./pool/pool-login";
import type { Inputs, Observed, ResourceType } from "./resource-type";
import { maskingKey } from "./review/masking-key";
import { nodeRuntime } from "./runtime/node-runtime";

export type AnyResourceType = ResourceType<Inputs, Record<string, unknown>, Observed>;

export const RESOURCE_TYPES = [
  hostChecks,
  mirrorCredentials,
  replicaCertificate,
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
  timers,
  podRanges,
  podRoutes,
  poolLogin,
  guestPool,
  addonRelease,
  addonObjects,
  registryImage,
  registryCheck,
  builtImage,
  maskingKey,
] as unknown as AnyResourceType[];
