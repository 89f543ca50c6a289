import { Failure, formatReference, isUnknown, messageOf, parseReference, type Reference, UNKNOWN } from "../base";
import type { CoreImages, PlannedImage } from "../images/plan";
import { nearMiss } from "../spec/near-miss";
import type { ImagePolicy, PullPolicy } from "../spec/schema/cluster";
import type { Rewrite } from "./image-places";

/** The part of the image policy that is applied to deployed objects. */
export interface ImageRules
  extends Pick<ImagePolicy, "pullPolicy" | "passThrough">,
    Pick<CoreImages, "bootPullPolicy"> {
  /** By source. */
  targets: Record<string, string>;
}

export function rulesOf(
  plan: Pick<PlannedImage, "source" | "target">[],
  policy: ImagePolicy,
  { bootPullPolicy }: CoreImages,
): ImageRules {
  const targets = Object.fromEntries(plan.map(({ source, target }) => [source, target]));
  return { pullPolicy: policy.pullPolicy, passThrough: policy.passThrough, bootPullPolicy, targets };
}

export function referenceIn(image: string, place: string): Reference {
  try {
    return parseReference(image);
  } catch (error) {
    throw new Failure(`${place} has the invalid image name "${image}"`, messageOf(error), "correct it");
  }
}

/** Leaves a target as it is, so that applying it twice does no harm. `place` is for messages. */
export function rewriter(
  rules: ImageRules,
  place: string,
  pullPolicy?: PullPolicy,
): (image: string) => ReturnType<Rewrite> {
  return (image) => {
    if (isUnknown(rules)) return { image: UNKNOWN, pullPolicy: UNKNOWN };
    const policy = pullPolicy ?? rules.pullPolicy;
    if (isUnknown(image) || Object.values(rules.targets).includes(image)) return { image, pullPolicy: policy };
    const reference = referenceIn(image, place);
    const source = formatReference(reference);
    const target = rules.targets[source];
    if (target) return { image: target, pullPolicy: policy };
    if (rules.passThrough.includes(reference.host)) return { image };
    const near = nearMiss(source, Object.keys(rules.targets));
    throw new Failure(
      `${place} names the image ${source}, which is not in the image set`,
      near ? `the closest match is ${near}` : "no node could pull it",
      "list it under images.extra, or its add-on under addons, and run `airlock bundle create`",
    );
  };
}
