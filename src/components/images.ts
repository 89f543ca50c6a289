import { mapImages } from "../addons/image-places";
import { type ImageRules, rewriter } from "../addons/policy";
import { spreadUnknown } from "../addons/render";
import { isAddonObject } from "../addons/stages";
import { Failure, isTree, isUnknown, mapValues, type Tree, UNKNOWN } from "../base";
import type { PlannedImage } from "../images/plan";
import { secrets, whenDeployed } from "./internal/component";
import { asPulumiError } from "./internal/errors";
import * as pulumi from "./internal/sdk";
import { after, settle } from "./internal/settle";

export interface LockedPlannedImage extends Pick<PlannedImage, "role" | "source" | "target"> {
  /** Of the image with the locked platforms alone. A mirror that Airlock has filled serves it. */
  digest: string;
  /** What the source's name pointed to. */
  sourceDigest: string;
}

/** The image policy, for resources of your own. */
export interface Images {
  /** Each image's role, source, target and digest. */
  readonly plan: pulumi.Output<LockedPlannedImage[]>;
  /**
   * The name under which nodes get an image. One that is not in the set fails the preview.
   *
   * @example
   * const image = cluster.images.ref("nginx:1.27");
   */
  ref(image: pulumi.Input<string>): pulumi.Output<string>;
  /**
   * Gives every pod in a Kubernetes resource, or in the children of a chart or a manifest, the policy's names and pull policy.
   *
   * @example
   * new k8s.helm.v4.Chart("web", { chart: "./web" }, { provider: cluster.provider, transforms: [cluster.images.transform] });
   */
  readonly transform: pulumi.ResourceTransform;
}

export interface ImageSupply {
  plan: LockedPlannedImage[];
  rules: ImageRules;
  /** By the name of an add-on, so that it is deployed as it was rendered for its images. */
  earlierApis?: Map<string, string[]>;
  /** What puts the images in place. */
  ready: pulumi.Resource[];
}

const UNKNOWN_SUPPLY = { plan: UNKNOWN, rules: UNKNOWN, ready: [] } as unknown as ImageSupply;

/** Applies the difference from `was` to `is` to `original`, whose Outputs so keep their secrecy and dependencies. */
function graft(original: unknown, was: unknown, is: unknown): unknown {
  if (JSON.stringify(was) === JSON.stringify(is)) return original;
  if (pulumi.Output.isInstance(original)) return original.apply((inner) => graft(inner, was, is));
  if (Array.isArray(original) && Array.isArray(was) && Array.isArray(is))
    return is.map((item, index) => graft(original[index], was[index], item));
  if (isTree(original) && isTree(was) && isTree(is))
    return { ...original, ...mapValues(is, (value, key) => graft(original[key], was[key], value)) };
  return isUnknown(is) ? after([], is) : is;
}

export function imagesFrom(given: Promise<ImageSupply | undefined>): Images {
  const supply = given.then((each) => each ?? UNKNOWN_SUPPLY);
  const plainly = (error: unknown): never => {
    throw asPulumiError(error, (text) => secrets.redact(text));
  };

  async function ref(image: pulumi.Input<string>): Promise<pulumi.Output<string>> {
    const dependencies = new Set<pulumi.Resource>();
    const [{ rules, ready }, name] = await Promise.all([supply, settle(image, secrets, dependencies)]);
    return after([...ready, ...dependencies], rewriter(rules, "images.ref")(String(name)).image);
  }

  async function transform(
    ...[{ type, name, custom, props, opts }]: Parameters<Images["transform"]>
  ): Promise<{ props: Tree; opts: pulumi.ResourceOptions } | undefined> {
    if (!custom || !type.startsWith("kubernetes:")) return undefined;
    if (type === "kubernetes:helm.sh/v3:Release")
      throw new Failure(
        `the image policy cannot reach ${name}`,
        "a Helm Release hides its objects from Pulumi",
        "use airlock.Addon, which also runs hooks; or helm.v4.Chart",
      );
    const kind = type.replace(/^.*:|Patch$/g, "");
    const was = { kind, ...((await settle(props, secrets, new Set())) as Tree) };
    if (isAddonObject(was)) return undefined;
    const { rules, ready } = await supply;
    const is = spreadUnknown(mapImages(was, [], rewriter(rules, `${kind} ${name}`)));
    if (JSON.stringify(is) === JSON.stringify(was)) return undefined;
    await whenDeployed(ready);
    return { props: graft(props, was, is) as Tree, opts };
  }

  return {
    plan: pulumi.output(supply.then(({ plan }) => after([], plan))),
    ref: (image) => pulumi.output(ref(image).catch(plainly)),
    transform: (args) => transform(args).catch(plainly),
  };
}
