import { formatReference } from "../base";
import type { ImagePolicy } from "../spec/schema/cluster";
import type { FoundImage } from "./found-images";
import { referenceIn } from "./policy";
import type { Rendered } from "./render";

// Which of the add-ons' images join the plan, and what the user is told of the others.

const sourceOf = (image: string): string => formatReference(referenceIn(image, "images"));

const statedIn = ({ extra }: ImagePolicy): Map<string, Exclude<ImagePolicy["extra"][number], string>> =>
  new Map(
    extra
      .map((each) => (typeof each === "string" ? { image: each } : each))
      .map((each) => [sourceOf(each.image), each]),
  );

function needsCarrying(policy: ImagePolicy): (found: FoundImage) => boolean {
  const built = policy.fromDocker.map(({ image }) => sourceOf(image));
  return ({ image }) => !built.includes(image) && !policy.passThrough.includes(image.split("/")[0] ?? "");
}

/** The policy with the add-ons' images among its extras. What the user has said of an image stays. */
export function withAddonImages(policy: ImagePolicy, addons: Rendered[]): ImagePolicy {
  const [stated, isNeeded] = [statedIn(policy), needsCarrying(policy)];
  const found = addons.flatMap(({ name, images, isPodNetwork }) =>
    images
      .filter((each) => each.how !== "doubtful" && isNeeded(each))
      .map(({ image }) => ({ image, ...stated.get(image), addon: name, boot: isPodNetwork })),
  );
  return { ...policy, extra: [...policy.extra, ...found] };
}

/** One for each doubtful image that the user has neither included nor excluded, and for each exclusion that looks wrong. */
export function doubtsAbout(policy: ImagePolicy, addons: Rendered[]): string[] {
  const [carried, isNeeded] = [statedIn(withAddonImages(policy, addons)), needsCarrying(policy)];
  const doubts = addons.flatMap(({ name, images }) =>
    images
      .filter((each) => isNeeded(each) && !carried.has(each.image))
      .map(({ image, places }) =>
        [
          `the add-on ${name} may need ${image}, which is not carried`,
          `  found in:      ${places[0]}`,
          `  to carry it:   add this line under images.extra: - ${image}`,
          `  to ignore it:  add this line under the add-on's excludeImages: - ${image}`,
        ].join("\n"),
      ),
  );
  return [...doubts, ...addons.flatMap(({ warnings }) => warnings)];
}

export function unlockedWarnings(policy: ImagePolicy, addons: Rendered[]): string[] {
  return addons.flatMap(({ name, unlocked }) =>
    unlocked
      .filter(needsCarrying(policy))
      .map(
        ({ image, places }) =>
          `the add-on ${name} names ${image} in ${places[0]}, and the lock lacks it. The next \`airlock bundle create\` adds it.`,
      ),
  );
}
