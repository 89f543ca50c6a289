import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { fromLock } from "../bundle/lock-file";
import { mirrorImagesOf } from "../bundle/mirror-survey";
import { type CoreImages, coreImages, type PlannedImage, planImages } from "../images/plan";
import { isStaged, type NodeImage, nodeImages, type PinnedImage } from "../images/staging";
import { redirectsOf } from "../images/targets";
import type { Release } from "../images/versions";
import type { ImageCheckInputs } from "../resources/image-check";
import type { MirrorImageInputs } from "../resources/mirror-images";
import { TYPES } from "../resources/types";
import type { WorkloadInputs } from "../resources/workloads";
import { checkImages, checkKubernetesVersion } from "../spec/checks";
import { ifKnown, isUnknown } from "../spec/data";
import type { Problem } from "../spec/problems";
import {
  type Architecture,
  cargoFields,
  conductFields,
  type ImagePolicy,
  imageFields,
  kubernetesVersionSchema,
  type RuntimeKind,
} from "../spec/schema";
import { Component, componentSchema } from "./component";
import { type BuiltMirror, MirrorRegistry } from "./mirror-registry";
import type { Args } from "./settle";

const schema = z.strictObject({
  kubernetesVersion: kubernetesVersionSchema,
  /** With no mirror, images are loaded straight into each node. */
  mirror: componentSchema(MirrorRegistry, "MirrorRegistry").optional(),
  ...imageFields,
  ...cargoFields,
  strict: conductFields.strict,
  drift: conductFields.drift,
});

type Spec = z.output<typeof schema>;
export type ImageSetArgs = Args<z.input<typeof schema>>;

export interface LockedPlannedImage extends Pick<PlannedImage, "role" | "source" | "target"> {
  /** Of the image with the locked platforms alone. A mirror that Airlock has filled serves it. */
  digest: string;
  /** What the source's name pointed to. */
  sourceDigest: string;
}

export interface BuiltImages extends Pick<Spec, "kubernetesVersion" | "bundle" | "lock"> {
  policy: ImagePolicy;
  release: Release;
  plan: PinnedImage[];
  core: CoreImages;
  mirror?: BuiltMirror;
  ready: pulumi.Resource[];
}

function check(spec: Spec): Problem[] {
  return [...checkKubernetesVersion(spec.kubernetesVersion), ...checkImages(spec, spec.mirror !== undefined)];
}

/**
 * The image policy. It makes one plan of every image, which the mirror then holds and all else derives from.
 *
 * @example
 * const images = new ImageSet("images", {
 *   kubernetesVersion: "1.34.3",
 *   mirror,
 *   extra: ["busybox:1.37"],
 *   bundle: "edge.bundle",
 *   lock: "edge.lock.json",
 * });
 */
export class ImageSet extends Component<BuiltImages> {
  /** Each image's role, source, target and digest. */
  readonly plan: pulumi.Output<LockedPlannedImage[]>;

  constructor(name: string, args: ImageSetArgs, options?: pulumi.ComponentResourceOptions) {
    super("ImageSet", name, options);
    this.start(schema, args, check, (spec) => this.build(spec));
    this.plan = this.output(({ plan }) =>
      ifKnown(plan, () =>
        plan.map(({ role, source, target, digest, sourceDigest }) => ({ role, source, target, digest, sourceDigest })),
      ),
    );
  }

  private async build({
    kubernetesVersion,
    mirror: component,
    bundle,
    lock,
    publicKeyFile,
    strict,
    drift,
    ...policy
  }: Spec): Promise<BuiltImages | undefined> {
    const mirror = isUnknown(component) ? undefined : await component?.built;
    if (component && !mirror) return undefined;
    const cargo = [kubernetesVersion, lock, publicKeyFile];
    const release = ifKnown(cargo, () => fromLock(lock, (read) => read.release(kubernetesVersion), publicKeyFile));
    const sources = [release, policy, mirror?.url];
    const core = ifKnown(sources, () => coreImages(release, policy, mirror?.url));
    const plan = ifKnown(sources, () => fromLock(lock, (read) => read.pin(planImages(release, policy, mirror?.url))));
    const built = { kubernetesVersion, bundle, lock, policy, release, plan, core, mirror };
    const images = ifKnown(plan, () => mirrorImagesOf(plan));
    const supplies = { bundle, publicKeyFile, strict, drift };
    if (!mirror)
      return {
        ...built,
        ready: [this.child<ImageCheckInputs>(TYPES.imageCheck, "check", { images, access: supplies }, [])],
      };

    const { ready, keeper, claims: below, ...route } = mirror;
    const claims = ifKnown([mirror.url, below], () =>
      `${new URL(mirror.url).pathname}/${below}`.split("/").filter(Boolean).join("/"),
    );
    const access = { ...route, ...supplies, overwrite: policy.overwrite };
    const inputs = { images, name: this.resourceName, keeper, claims, prune: policy.prune, access };
    return { ...built, ready: [this.child<MirrorImageInputs>(TYPES.mirrorImages, "tags", inputs, [], ready)] };
  }
}

/** The images that a node holds ahead of need: those for `nodes` alone, or without it those that every node has. */
export function imagesFor(
  { plan, policy: { pullPolicy }, mirror }: BuiltImages,
  architecture: Architecture,
  runtime: RuntimeKind,
  nodes?: PlannedImage["nodes"],
): NodeImage[] {
  return ifKnown([plan, architecture, runtime], () =>
    nodeImages({ plan, pullPolicy, hasMirror: mirror !== undefined, runtime }, nodes, architecture),
  );
}

/** What it takes to check the copies that pods run. */
export function watchedImages({ plan, policy, mirror, bundle }: BuiltImages): {
  images: WorkloadInputs["images"];
  access: Args<Pick<WorkloadInputs["access"], "bundle" | "passThrough" | "mirror">>;
} {
  const staging = { pullPolicy: policy.pullPolicy, hasMirror: mirror !== undefined };
  const images = ifKnown(plan, () =>
    plan.map((image) => ({
      ...image,
      platforms: image.platforms.map(({ layers: _layers, ...platform }) => platform),
      staged: isStaged(image, staging),
    })),
  );
  const route = mirror && {
    ...{ url: mirror.url, pushUrl: mirror.url, ca: mirror.ca, pull: mirror.pull, proxy: mirror.proxy, via: mirror.via },
    readOnly: mirror.keeper === "others",
    redirect: ifKnown(plan, () => redirectsOf(plan, policy, mirror.url)),
  };
  return { images, access: { bundle, passThrough: policy.passThrough, mirror: route } };
}
