import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { unlockedWarnings, withAddonImages } from "../addons/carried";
import { type ImageRules, rulesOf } from "../addons/policy";
import { fieldOf, hasUnknown, ifKnown, isUnknown, UNKNOWN } from "../base";
import type { AddonArtifacts } from "../bundle/addons";
import { fromLock } from "../bundle/lock-file";
import { mirrorImagesOf } from "../bundle/mirror-survey";
import type { PinnedImage } from "../images/lock";
import { builtNames, type CoreImages, coreImages, type PlannedImage, planImages } from "../images/plan";
import { isPreloaded, type NodeImage, nodeImages } from "../images/preload";
import { redirectsOf } from "../images/targets";
import type { Release } from "../images/versions";
import type { WorkloadInputs } from "../resources/cluster/workloads";
import type { BuiltImageInputs } from "../resources/mirror/built-image";
import type { ImageCheckInputs } from "../resources/mirror/image-check";
import type { MirrorImageInputs } from "../resources/mirror/images";
import { TYPES } from "../resources/tokens";
import type { RuntimeKind } from "../runtime/drivers";
import { checkAddons } from "../spec/checks/addons";
import { checkImages } from "../spec/checks/cluster";
import { rule } from "../spec/checks/rule";
import { checkKubernetesVersion } from "../spec/checks/versions";
import { mirrorName, numbered } from "../spec/mirror-machines";
import type { Problem } from "../spec/problems";
import { type AddonSource, addonSchema } from "../spec/schema/addon";
import {
  type Architecture,
  artifactFields,
  driftFields,
  type ImagePolicy,
  imageFields,
  kubernetesVersionSchema,
  sshSchema,
} from "../spec/schema/cluster";
import { type ImageSupply, type Images, imagesFrom } from "./images";
import { renderAll } from "./internal/addon-sources";
import { Component, componentSchema } from "./internal/component";
import { log } from "./internal/sdk";
import { hostFor } from "./internal/settings";
import type { Args } from "./internal/settle";
import { fallbacksOf } from "./mirror-access";
import { type BuiltMirror, MirrorRegistry } from "./mirror-registry";

export const schema = z.strictObject({
  /** A full version of Kubernetes, such as `1.37.3`. To upgrade, change it and create the bundle again. */
  kubernetesVersion: kubernetesVersionSchema,
  /** The registry to push the images to. With no mirror, images are loaded into each node over SSH. */
  mirror: componentSchema(MirrorRegistry, "MirrorRegistry").optional(),
  ...imageFields,
  /** Add-ons whose images are added to the set. This does not deploy them: declare an `Addon` for each. */
  addons: z.array(addonSchema).default([]),
  /** The SSH settings for the Docker hosts in `fromDocker`. */
  ssh: sshSchema.optional(),
  ...artifactFields,
  /** Fails the preview if a machine or a service cannot be checked. By default that is only a warning. */
  strict: driftFields.strict,
  /** How Airlock checks for drift (changes made outside Pulumi), and which repairs it may make. */
  drift: driftFields.drift,
});

type Spec = z.output<typeof schema>;
export type ImageSetArgs = Args<z.input<typeof schema>>;

export interface BuiltImages extends Pick<Spec, "kubernetesVersion" | "bundle" | "lock"> {
  policy: ImagePolicy;
  release: Release;
  plan: PinnedImage[];
  core: CoreImages;
  rules: ImageRules;
  earlierApis?: ImageSupply["earlierApis"];
  mirror?: BuiltMirror;
  ready: pulumi.Resource[];
  /** Those that push from Docker, which no node waits for. */
  builds: pulumi.Resource[];
}

export function supplyOf({ plan, rules, earlierApis, ready, builds }: BuiltImages): ImageSupply {
  const locked = ifKnown(plan, () =>
    plan.map(({ role, source, target, digest, sourceDigest }) => ({ role, source, target, digest, sourceDigest })),
  );
  return { plan: locked, rules, earlierApis, ready: [...ready, ...builds] };
}

/** The policy with the add-ons' images, and without what changes at each build. */
export async function wholePolicy(
  stated: ImagePolicy,
  addons: AddonSource[],
  artifacts: AddonArtifacts,
): Promise<ImagePolicy> {
  const fromDocker = isUnknown(stated.fromDocker)
    ? stated.fromDocker
    : stated.fromDocker.map((each) => ({ image: fieldOf(each, "image") }));
  const policy = { ...stated, fromDocker };
  const rendered = await renderAll(addons, artifacts);
  const found = rendered.filter((each) => each !== undefined);
  if (rendered.length === 0) return policy;
  const isKnown = found.length === rendered.length && !hasUnknown([policy.extra, fromDocker, policy.passThrough]);
  return isKnown ? withAddonImages(policy, found) : { ...policy, extra: UNKNOWN as never };
}

function check(spec: Spec): Problem[] {
  const built = isUnknown(spec.fromDocker) ? [] : spec.fromDocker;
  return [
    ...checkKubernetesVersion(spec.kubernetesVersion),
    ...checkImages(spec, spec.mirror !== undefined, spec.kubernetesVersion),
    ...checkAddons(spec.addons),
    ...built.flatMap((each, index) =>
      rule(
        ["fromDocker", index, "id"],
        fieldOf(each, "id"),
        () =>
          !/[0-9a-f]{64}$/.test(each.id ?? "") &&
          "must be the image's id or digest, from the resource that builds or pulls it",
      ),
    ),
  ];
}

/**
 * Works out every image that a cluster needs, and pushes them to the mirror. The other components take their image
 * names and the pull policy from it.
 *
 * @example
 * const images = new ImageSet("images", {
 *   kubernetesVersion: "1.37.3",
 *   mirror,
 *   extra: ["busybox:1.37"],
 *   bundle: "edge.bundle",
 *   lock: "edge.lock.json",
 * });
 */
export class ImageSet extends Component<BuiltImages> implements Images {
  /** Every image in the set, with its role, its original name, its name on the nodes and its digest. */
  readonly plan: Images["plan"];
  /** Returns the name by which nodes pull an image. An image that is not in the set fails the preview. */
  readonly ref: Images["ref"];
  /** A Pulumi transform that applies the image names and the pull policy to a Kubernetes resource or a chart. */
  readonly transform: Images["transform"];

  constructor(name: string, args: ImageSetArgs, options?: pulumi.ComponentResourceOptions) {
    super("ImageSet", name, options);
    this.start(schema, args, check, (spec) => this.build(spec));
    const images = imagesFrom(this.built.then((built) => built && supplyOf(built)));
    [this.plan, this.ref, this.transform] = [images.plan, images.ref, images.transform];
  }

  private async build({ mirror: component, strict, drift, ...spec }: Spec): Promise<BuiltImages | undefined> {
    const { addons, ssh, kubernetesVersion, bundle, lock, publicKeyFile, ...stated } = spec;
    const mirror = isUnknown(component) ? undefined : await component?.built;
    if (component && !mirror) return undefined;
    const policy = await wholePolicy(stated, addons, { kubernetesVersion, bundle, lock });
    const rendered = (await renderAll(addons, { kubernetesVersion, bundle, lock })).filter(
      (each) => each !== undefined,
    );
    const earlierApis = new Map(rendered.map((each) => [each.name, each.earlierApis]));
    if (!hasUnknown(policy)) for (const warning of unlockedWarnings(policy, rendered)) log.warn(warning, this);
    const artifacts = [kubernetesVersion, lock, publicKeyFile];
    const release = ifKnown(artifacts, () => fromLock(lock, (read) => read.release(kubernetesVersion), publicKeyFile));
    const sources = [release, policy, mirror?.url];
    const core = ifKnown(sources, () => coreImages(release, policy, mirror?.url));
    const plan = ifKnown(sources, () => fromLock(lock, (read) => read.pin(planImages(release, policy, mirror?.url))));
    const fromDocker = ifKnown(sources, () =>
      stated.fromDocker.map((each) => ({ ...each, ...builtNames(each, policy, mirror?.url) })),
    );
    const rules = ifKnown(sources, () => rulesOf([...plan, ...fromDocker], policy, core));
    const built = {
      kubernetesVersion,
      bundle,
      lock,
      policy,
      release,
      plan,
      core,
      rules,
      earlierApis,
      mirror,
      builds: [],
    };
    const images = ifKnown(plan, () => mirrorImagesOf(plan));
    const supplies = { bundle, publicKeyFile, strict, drift };
    if (!mirror) {
      const checked = this.child<ImageCheckInputs>(TYPES.imageCheck, "check", { images, access: supplies }, []);
      return { ...built, ready: [checked] };
    }

    const { ready, keeper, claims: below, replicas, ...first } = mirror;
    const claims = ifKnown([mirror.url, below], () =>
      `${new URL(mirror.url).pathname}/${below}`.split("/").filter(Boolean).join("/"),
    );
    const further = (isUnknown(replicas) ? [] : replicas).map((each, at) => ({
      ...first,
      ...each,
      name: mirrorName(at + 1),
    }));
    const machines = [first, ...further].map((route, at) => {
      const access = { ...route, ...supplies, overwrite: policy.overwrite };
      const replica = at > 0 ? route.url : undefined;
      const inputs = { images, name: this.resourceName, keeper, claims, prune: policy.prune, replica, access };
      const builds = (isUnknown(fromDocker) ? [] : fromDocker).map(({ source, target, id = "", host }) => {
        const docker =
          host && hostFor(`the Docker host of ${source}`, fieldOf(host, "address"), ssh, fieldOf(host, "ssh"));
        const forBuild = { imageId: id, target, access: { ...route, strict, drift, docker } };
        return this.child<BuiltImageInputs>(TYPES.builtImage, numbered(source, at), forBuild, [], ready);
      });
      return {
        builds,
        tags: this.child<MirrorImageInputs>(TYPES.mirrorImages, numbered("tags", at), inputs, [], ready),
      };
    });
    return { ...built, builds: machines.flatMap(({ builds }) => builds), ready: machines.map(({ tags }) => tags) };
  }
}

/** The images to preload: those for the role `nodes` alone, or without it those that every node gets. */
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

/** The inputs for checking the images that pods run. */
export function watchedImages({ plan, policy, mirror, bundle }: BuiltImages): {
  images: WorkloadInputs["images"];
  access: Args<Pick<WorkloadInputs["access"], "bundle" | "passThrough" | "mirror">>;
} {
  const staging = { pullPolicy: policy.pullPolicy, hasMirror: mirror !== undefined };
  const images = ifKnown(plan, () =>
    plan.map((image) => ({
      ...image,
      platforms: image.platforms.map(({ layers: _layers, ...platform }) => platform),
      staged: isPreloaded(image, staging),
    })),
  );
  const route = mirror && {
    ...{ url: mirror.url, pushUrl: mirror.url, ca: mirror.ca, pull: mirror.pull, proxy: mirror.proxy, via: mirror.via },
    fallbacks: fallbacksOf(mirror),
    readOnly: mirror.keeper === "others",
    redirect: ifKnown(plan, () => redirectsOf(plan, policy, mirror.url)),
  };
  return { images, access: { bundle, passThrough: policy.passThrough, mirror: route } };
}
