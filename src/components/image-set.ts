import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { fromLock } from "../bundle/bundle";
import { type CoreImages, coreImages, type PlannedImage, planImages } from "../images/plan";
import type { MirrorImageInputs } from "../resources/mirror-images";
import { TYPES } from "../resources/types";
import { checkImages, checkKubernetesVersion } from "../spec/checks";
import { ifKnown, isUnknown } from "../spec/data";
import type { Problem } from "../spec/problems";
import { cargoFields, conductFields, imageFields, kubernetesVersionSchema, type PullPolicy } from "../spec/schema";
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
});

type Spec = z.output<typeof schema>;
export type ImageSetArgs = Args<z.input<typeof schema>>;

export interface LockedPlannedImage extends PlannedImage {
  digest: string;
}

export interface BuiltImages extends Pick<Spec, "kubernetesVersion" | "bundle" | "lock"> {
  pullPolicy: PullPolicy;
  plan: LockedPlannedImage[];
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
    this.plan = this.output(({ plan }) => plan);
  }

  private async build({
    kubernetesVersion,
    mirror: component,
    bundle,
    lock,
    strict,
    ...policy
  }: Spec): Promise<BuiltImages | undefined> {
    const mirror = isUnknown(component) ? undefined : await component?.built;
    if (component && !mirror) return undefined;
    const sources = [kubernetesVersion, policy, mirror?.url];
    const core = ifKnown(sources, () => coreImages(kubernetesVersion, policy, mirror?.url));
    const plan = ifKnown([sources, lock], () =>
      fromLock(lock, (read) =>
        planImages(kubernetesVersion, policy, mirror?.url).map((image) => ({
          ...image,
          digest: read.imageDigest(image.source),
        })),
      ),
    );
    const built = { kubernetesVersion, bundle, lock, pullPolicy: policy.pullPolicy, plan, core, mirror };
    if (!mirror) return { ...built, ready: [] };

    const { ready, ...access } = mirror;
    const images = ifKnown(plan, () => plan.map(({ target, digest }) => ({ target, digest })));
    return {
      ...built,
      ready: [
        this.child<MirrorImageInputs>(
          TYPES.mirrorImages,
          "tags",
          { images, access: { ...access, bundle, strict } },
          [],
          ready,
        ),
      ],
    };
  }
}
