import { z } from "zod";
import { type ARCHITECTURES, type CORE_ROLES, type HOST_CHECKS, PACKAGES } from "../names";
import { addonSchema } from "./addon";
import { artifactFields, carrySchema, type operatorSchema } from "./artifacts";
import { dataDisksSchema } from "./disks";
import { driftFields, type driftSchema } from "./drift";
import { imagesSchema } from "./images";
import { clusterFields, type controlPlaneFields, type patchSchema } from "./kubernetes";
import { mirrorSchema } from "./mirror";
import { type memberSchema, nodeSchema, type taintSchema } from "./node";
import { osSchema } from "./os";
import { runtimeSchema } from "./runtime";
import { signaturesSchema } from "./signatures";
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
  /** The name of the cluster, which is also its kubeconfig context. It cannot change later. */
  name: v.name,
  /** A full version of Kubernetes, such as `1.37.3`. To upgrade, change it and create the bundle again. */
  kubernetesVersion: kubernetesVersionSchema,
  /**
   * The path of the bundle, which holds the images and binaries: a folder, or a file that ends in `.tar`. Default
   * `<name>.bundle`.
   */
  bundle: artifactFields.bundle.optional(),
  /** The path of the lock file, which has the digest of everything in the bundle. Default `<name>.lock.json`. */
  lock: artifactFields.lock.optional(),
  /**
   * The path of a public key, such as `cosign.pub`. Airlock then refuses a lock or a bundle that is not signed with the
   * matching private key.
   */
  publicKeyFile: artifactFields.publicKeyFile,
  /** More things to put in the bundle, such as OS packages, other architectures, or Pulumi itself. */
  carry: carrySchema.prefault({}),
  /** Carries the signatures, attestations and SBOMs of the images to the site, and can require a publisher's signature. */
  signatures: signaturesSchema.optional(),
  /** The SSH settings for every machine. A machine's own `ssh` overrides them, key by key. */
  ssh: sshSchema.optional(),
  /** Files, kernel settings, CAs, hosts entries and time servers for every machine. A machine's own `os` is merged over it. */
  os: osSchema.optional(),
  /**
   * The registry at the site that nodes pull images from: one that Airlock installs, or an existing one. With no
   * mirror, images are loaded into each node over SSH.
   */
  mirror: mirrorSchema.optional(),
  /** The image policy: which images the cluster has, what they are named, and when they are pulled. */
  images: imagesSchema.prefault({}),
  /** The container runtime of every node that has no `runtime` of its own. */
  runtime: runtimeSchema.prefault({}),
  /** The folders that lie on a disk of their own, on every node. A node starts nothing there until the disk is mounted. */
  dataDisks: dataDisksSchema.optional(),
  ...clusterFields,
  /** The control plane nodes. List one, or three for high availability. */
  controlPlanes: z.array(nodeSchema).min(1, "needs at least one node"),
  /** The worker nodes. A node that you remove from this list is drained, deleted from the cluster and reset. */
  workers: z.array(nodeSchema).default([]),
  /** How many workers may be down at once during a change or an upgrade. Workers that are already down count too. */
  maxUnavailable: maxUnavailableSchema,
  /**
   * Manifests, kustomizations and Helm charts to deploy on the cluster. Their images are added to the bundle and the
   * mirror.
   */
  addons: z.array(addonSchema).default([]),
  /**
   * Marks the spec as unfinished. `pulumi preview` then needs no lock and connects to no machine, and `pulumi up`
   * refuses to run.
   */
  draft: z.boolean().default(false),
  /** Other places for `airlock bundle create` to download from, instead of the official registries and sites. */
  upstream: z
    .strictObject({
      /** Maps a registry's name, such as `docker.io`, to the URL of a cache or proxy to pull from instead. */
      registries: z.record(v.registryHost, v.registryUrl).default({}),
      /**
       * Maps a download site's name, such as `dl.k8s.io` or `github.com`, to the URL of a proxy that serves the same
       * paths.
       */
      sites: z.record(v.siteHost, v.registryUrl).default({}),
      /**
       * Image archives to search by image name before any registry is asked: OCI layouts, OCI archives or `docker save`
       * archives.
       */
      archives: z.array(v.path).default([]),
      /**
       * Maps a binary's name to a file or a URL to take it from. `{version}` and `{arch}` in it are filled in. No
       * published checksum applies, so the first download is trusted and then locked.
       */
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
export type SignaturePolicy = z.output<typeof signaturesSchema>;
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

export type LocatedSpec = ClusterSpec & { bundle: string; lock: string };
