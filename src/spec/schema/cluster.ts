import { z } from "zod";
import { type ARCHITECTURES, type CORE_ROLES, type HOST_CHECKS, PACKAGES } from "../names";
import { addonSchema } from "./addon";
import { artifactFields, carrySchema, type operatorSchema } from "./artifacts";
import { driftFields, type driftSchema } from "./drift";
import { imagesSchema } from "./images";
import { clusterFields, type controlPlaneFields, type patchSchema } from "./kubernetes";
import { mirrorSchema } from "./mirror";
import { type memberSchema, nodeSchema, type taintSchema } from "./node";
import { runtimeSchema } from "./runtime";
import { sshSchema } from "./ssh";
import * as v from "./values";

// The whole spec, and the parts of it that the separate components take.

export { imageFields } from "./images";
export { certificatesSchema } from "./kubernetes";
export { mirrorFields } from "./mirror";
export { labelFields, machineSchema, memberSchema } from "./node";
export { artifactFields, clusterFields, driftFields, runtimeSchema, sshSchema };

/** How many workers may be down at once. */
export const maxUnavailableSchema = z.int().min(1, "must be at least 1").default(1);
export const kubernetesVersionSchema = v.version("1.37.3");

export const clusterSchema = z.strictObject({
  /** The cluster's name. It cannot change later. */
  name: v.name,
  /** A full version, such as `1.37.3`. Change it, and the bundle, to upgrade. */
  kubernetesVersion: kubernetesVersionSchema,
  /** Default `<name>.bundle`. */
  bundle: artifactFields.bundle.optional(),
  /** Default `<name>.lock.json`. */
  lock: artifactFields.lock.optional(),
  /** With this key, the lock and the bundle must be signed. */
  publicKeyFile: artifactFields.publicKeyFile,
  /** What else the bundle holds. */
  carry: carrySchema.prefault({}),
  /** How to log in to every machine. */
  ssh: sshSchema.optional(),
  /** With no mirror, images are loaded straight into each node. */
  mirror: mirrorSchema.optional(),
  /** The image policy. */
  images: imagesSchema.prefault({}),
  /** The container runtime of every node. */
  runtime: runtimeSchema.prefault({}),
  ...clusterFields,
  /** One, or three for a cluster that outlives the loss of one. */
  controlPlanes: z.array(nodeSchema).min(1, "needs at least one node"),
  /** The other nodes. One that leaves the list is drained, removed and reset. */
  workers: z.array(nodeSchema).default([]),
  /** How many workers may be down at once. */
  maxUnavailable: maxUnavailableSchema,
  /** What is deployed on the cluster. Their images join the image set. */
  addons: z.array(addonSchema).default([]),
  /** Lets a preview run with no lock, and look at no machine. `pulumi up` refuses a draft. */
  draft: z.boolean().default(false),
  /** Where `airlock bundle create` fetches from, in place of the official locations. */
  upstream: z
    .strictObject({
      /** By a registry's name, the URL to ask in its place. */
      registries: z.record(v.registryHost, v.registryUrl).default({}),
      /** By a download site's name, such as `dl.k8s.io` or `github.com`, the URL of a proxy that has the same paths. */
      sites: z.record(v.siteHost, v.registryUrl).default({}),
      /** OCI layouts and archives, and `docker save` archives. An image that one has by name comes from there. */
      archives: z.array(v.path).default([]),
      /** By program, a file or a URL. `{version}` and `{arch}` are filled in. */
      binaries: z.strictObject(v.optionalFor(PACKAGES, v.path)).prefault({}),
    })
    .prefault({}),
  ...driftFields,
});

export type ClusterInput = z.input<typeof clusterSchema>;
export type ClusterSpec = z.output<typeof clusterSchema>;
export type ClusterOptions = Pick<ClusterSpec, keyof typeof clusterFields>;
export type SshOptions = z.output<typeof sshSchema>;
export type Member = z.output<typeof memberSchema>;
export type MirrorSpec = z.output<typeof mirrorSchema>;
export type ImagePolicy = z.output<typeof imagesSchema>;
export type RuntimeSpec = z.output<typeof runtimeSchema>;
export type Patch = z.output<typeof patchSchema>;
export type Taint = z.output<typeof taintSchema>;
export type PullPolicy = ImagePolicy["pullPolicy"];
export type Architecture = (typeof ARCHITECTURES)[number];
export type CoreRole = (typeof CORE_ROLES)[number];
export type PackageName = (typeof PACKAGES)[number];
export type OperatorSpec = z.output<typeof operatorSchema>;
export type DriftPolicy = z.output<typeof driftSchema>;
export type ControlPlaneOptions = Pick<ClusterSpec, keyof typeof controlPlaneFields>;
export type HostCheckName = (typeof HOST_CHECKS)[number];
export type CertificateOptions = ClusterSpec["certificates"];
