import { Failure, fingerprint } from "../../base";
import {
  isInMirror,
  type MirrorContents,
  type MirrorImage,
  refuseUnlessInMirror,
  surveyMirror,
} from "../../bundle/mirror-survey";
import { differs, type Finding, notice } from "../../drift";
import { MISSING } from "../../files/settings";
import { Meter } from "../../oci/meter";
import { type Claim, readClaims } from "../../oci/registry/claims";
import { BlobChecker } from "../../oci/registry/damage";
import { atMirror, type MirrorLogins, nameOfMirror, puller, pusher } from "../../run/mirror-access";
import { mirrorReader } from "../../run/mirror-reader";
import type { DriftOptions } from "../../run/options";
import type { Old, ResourceType, Step } from "../resource-type";
import { needsRepair } from "../resource-type";
import { TYPES } from "../tokens";
import { ClaimWriter, hasPushed, refuseTagConflict } from "./claims";
import { blobRepairOf, damageFinding } from "./repair";

export interface MirrorImageInputs {
  images: MirrorImage[];
  /** Tells this set's claim from others of the stack. */
  name: string;
  /** Who decides what its tags hold: Airlock alone, whoever pushed each, or another team. */
  keeper: "airlock" | "shared" | "others";
  /** The path of the repository that holds the claims. */
  claims: string;
  prune: boolean;
  /** For a further machine of the mirror: its URL, since the images have the names of the first. */
  replica?: string;
  access: MirrorLogins & DriftOptions & { bundle: string; publicKeyFile?: string; overwrite: boolean };
}

interface World {
  held: MirrorContents;
  /** Read only where a tag would have to move. */
  claims: Claim[];
}

interface MirrorImageOutputs {
  /** The name in its claim, if an alias has given it another since. */
  claimedAs?: string;
}

type Before = Old<MirrorImageInputs, MirrorImageOutputs> | undefined;

const claimedAs = ({ name }: MirrorImageInputs, old: Before): string =>
  old?.outputs.claimedAs ?? old?.inputs.name ?? name;

/** With the resource's id, since sites that were made from one template share every name. */
const ownerOf = (stack: string, name: string, id = ""): string => `${stack} (${name}, ${id.slice(0, 8)})`;
const missingIn = ({ images }: MirrorImageInputs, held: MirrorContents): MirrorImage[] =>
  images.filter((image) => !isInMirror(image, held));

function isNew({ target, digest }: MirrorImage, old: Before): boolean {
  return !old?.inputs.images.some((each) => each.target === target && each.digest === digest);
}

function compareTag(node: string, image: MirrorImage, held: MirrorContents): Finding[] {
  const { digest, lacks, damage = [] } = held.get(image.target) ?? {};
  if (damage.length > 0) return damageFinding(node, image.target, image.digest, damage);
  const found = lacks ? `without ${lacks}` : digest;
  return isInMirror(image, held)
    ? []
    : differs({ node, target: { kind: "tag", name: image.target }, found, wanted: image.digest });
}

function claimWriterOf(inputs: MirrorImageInputs, step: Step<MirrorImageInputs, MirrorImageOutputs>): ClaimWriter {
  const client = pusher(inputs.access, step.run.connect, step.signal);
  return new ClaimWriter(
    client,
    client.repository(inputs.claims),
    ownerOf(step.stack, claimedAs(inputs, step.old), step.id),
    step,
  );
}

function refuseTags(
  inputs: MirrorImageInputs,
  { held, claims }: World,
  { stack, old }: { stack: string; old?: Before },
): Failure[] {
  const { images, keeper, access } = inputs;
  const missing = missingIn(inputs, held);
  if (keeper === "others")
    return missing.filter((image) => isNew(image, old)).flatMap((image) => refuseUnlessInMirror(image, images, held));
  const own = claims.find(({ owner }) => owner === ownerOf(stack, claimedAs(inputs, old), old?.id));
  const others = claims.filter((claim) => claim !== own);
  const conflicts = refuseTagConflict(missing, others);
  if (conflicts.length > 0 || keeper === "airlock" || access.overwrite) return conflicts;
  const isOurs = (image: MirrorImage): boolean =>
    own ? hasPushed(own, image) : old?.inputs.images.some(({ target }) => target === image.target) === true;
  return missing
    .filter((image) => held.get(image.target)?.foreign && !isOurs(image))
    .flatMap((image) =>
      refuseUnlessInMirror(
        image,
        images,
        held,
        "someone else put it there; delete that tag, or set images.overwrite: true",
      ),
    );
}

/** The image plan at the mirror. */
export const mirrorImages: ResourceType<MirrorImageInputs, MirrorImageOutputs, World> = {
  type: TYPES.mirrorImages,

  scope: ({ name, keeper, access }) => ({
    rows: { mirror: nameOfMirror(access) },
    names: [["images", name, access.url]],
    ownMirror: keeper === "airlock" ? access : undefined,
  }),

  observe(inputs, look) {
    const { images, keeper, access } = inputs;
    return look.once(fingerprint({ images, keeper, claims: inputs.claims, access }), async () => {
      const [client, checker] = [
        await mirrorReader(access, look.run).catch(atMirror(access)),
        new BlobChecker(look.run.options.hashesBlobs),
      ];
      const held = await surveyMirror(client, images, keeper === "others", checker).catch(atMirror(access));
      // The claims only decide whether a tag may be moved, which a reviewer does not do.
      const settled = keeper === "others" || look.run.options.reviewerKeyFile || missingIn(inputs, held).length === 0;
      const claims = settled ? [] : await readClaims(pusher(access, look.run.connect).repository(inputs.claims));
      return { held, claims };
    });
  },

  compare({ keeper, images, access }, { held }) {
    if (keeper !== "others")
      return { findings: images.flatMap((image) => compareTag(nameOfMirror(access), image, held)) };
    // Nodes fetch by digest, so a fault that came later need not stop all other work.
    const notices = images.flatMap((image) =>
      refuseUnlessInMirror(image, images, held).map(({ reason = MISSING, fix = "" }) =>
        notice({
          ...{
            node: nameOfMirror(access),
            target: { kind: "tag", name: image.target },
            wanted: image.sourceDigest,
            fix,
          },
          found: reason.replace(/, and the lock says .*/, ""),
        }),
      ),
    );
    return { notices };
  },

  refusals: [refuseTags],

  async converge(inputs, { held }, step) {
    const { images, access, keeper } = inputs;
    // Loaded here, since a preview reads no layer.
    const { checkAtMirror, fillMirror } =
      require("../../bundle/mirror-fill") as typeof import("../../bundle/mirror-fill");
    step.status("checking the images at the mirror");
    await checkAtMirror(
      puller(access, step.run.connect, step.signal),
      images.filter((image) => isInMirror(image, held) && isNew(image, step.old)),
    );
    if (keeper === "others") return {};

    const missing = images.filter((image) => needsRepair(step, compareTag(nameOfMirror(access), image, held)));
    for (const { target } of missing.filter((image) => held.get(image.target)?.foreign))
      step.info(`${target} was ${held.get(target)?.digest}, which stays at the mirror under that digest`);
    const bundle = missing.length > 0 ? await step.run.bundle(access.bundle)() : undefined;
    const claimWriter = claimWriterOf(inputs, step);
    await claimWriter.claim(images, missing);
    step.touched();
    const meter = new Meter((text) => step.status(`pushing ${missing.length} images: ${text}`));
    const pushed: MirrorImage[] = [];
    try {
      if (bundle) {
        const checker = new BlobChecker(step.run.options.hashesBlobs);
        const blobRepair = blobRepairOf(access, bundle, step, meter);
        await fillMirror(bundle, missing, { held, checker, blobRepair, publicKeyFile: access.publicKeyFile, pushed });
      }
    } catch (error) {
      await claimWriter.record(pushed).catch(() => {});
      throw error;
    }
    await claimWriter.record(pushed);
    if (inputs.prune) await claimWriter.prune();
    const name = claimedAs(inputs, step.old);
    return name === inputs.name ? {} : { claimedAs: name };
  },

  // Running pods and other stacks may need the images, so they stay unless pruning is asked for.
  async remove(inputs, step) {
    if (inputs.keeper === "others") return;
    try {
      const claimWriter = claimWriterOf(inputs, step);
      await claimWriter.claim([], []);
      // A replacement may not have made its own claim yet.
      if (inputs.prune && !step.run.roster.has("images", inputs.name, inputs.access.url)) await claimWriter.prune();
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      step.warn(`Its claim stays at the mirror. ${error.message}`);
    }
  },
};
