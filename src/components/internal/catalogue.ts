import type { z } from "zod";
import { clusterSchema } from "../../spec/schema/cluster";
import * as addon from "../addon";
import * as reference from "../cluster-reference";
import * as images from "../image-set";
import * as controlPlane from "../kubeadm-control-plane";
import * as mirror from "../mirror-registry";
import * as runtime from "../node-runtime-config";
import { OfflineCluster } from "../offline-cluster";
import * as pool from "../worker-pool";
import type { Component } from "./component";
import type { ComponentResourceOptions } from "./sdk";

export interface Entry {
  make: new (name: string, args: never, options?: ComponentResourceOptions) => Component<unknown>;
  schema: z.ZodObject;
}

/** The components that other languages get, by name. */
export const CATALOGUE = {
  OfflineCluster: { make: OfflineCluster, schema: clusterSchema },
  MirrorRegistry: { make: mirror.MirrorRegistry, schema: mirror.schema },
  ImageSet: { make: images.ImageSet, schema: images.schema },
  NodeRuntimeConfig: { make: runtime.NodeRuntimeConfig, schema: runtime.schema },
  KubeadmControlPlane: { make: controlPlane.KubeadmControlPlane, schema: controlPlane.schema },
  WorkerPool: { make: pool.WorkerPool, schema: pool.schema },
  Addon: { make: addon.Addon, schema: addon.schema },
  ClusterReference: { make: reference.ClusterReference, schema: reference.schema },
} satisfies Record<string, Entry>;
