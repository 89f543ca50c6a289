import pLimit from "p-limit";
import { differs } from "../node/finding";
import { pushImage } from "../oci/push";
import { Registry, type Repository } from "../oci/registry";
import { fingerprint } from "../spec/data";
import { parseReference } from "../spec/reference";
import type { Login } from "../spec/schema";
import type { Kind, NoOutputs } from "./kind";
import { TYPES } from "./types";

const LOOKS_AT_ONCE = 8;
const PUSHES_AT_ONCE = 4;

export interface MirrorImage {
  target: string;
  digest: string;
}

export interface MirrorImageInputs {
  images: MirrorImage[];
  access: { url: string; pushUrl: string; ca?: string; pull?: Login; push?: Login; bundle: string; strict: boolean };
}

/** The digest that each target names at the mirror. */
type Held = Map<string, string | undefined>;

function clientOf(url: string, ca?: string, login?: Login, signal?: AbortSignal): Registry {
  return new Registry(new URL(url).origin, { ca, login, signal });
}

function placeOf(
  client: Registry,
  { target, digest }: MirrorImage,
): { repository: Repository; reference: string; tag?: string } {
  const { path, tag } = parseReference(target);
  return { repository: client.repository(path), reference: tag ?? digest, tag };
}

/** The image plan at the mirror. */
export const mirrorImages: Kind<MirrorImageInputs, NoOutputs, Held> = {
  type: TYPES.mirrorImages,

  // It asks as a node would: at the same address, with the same login.
  observe({ images, access: { url, ca, pull } }, look) {
    return look.once(fingerprint({ images, url, ca, pull }), async () => {
      const client = clientOf(url, ca, pull);
      const limit = pLimit(LOOKS_AT_ONCE);
      const ask = async (image: MirrorImage): Promise<[string, string | undefined]> => {
        const { repository, reference } = placeOf(client, image);
        return [image.target, await repository.digestOf(reference)];
      };
      return new Map(await Promise.all(images.map((image) => limit(ask, image))).finally(() => limit.clearQueue()));
    });
  },

  compare: ({ images }, held) =>
    images.flatMap(({ target, digest }) =>
      differs({ node: "mirror", subject: `tag ${target}`, found: held.get(target), wanted: digest }),
    ),

  predict: () => ({}),

  async converge({ images, access }, held, step) {
    const missing = images.filter(({ target, digest }) => held.get(target) !== digest);
    if (missing.length === 0) return {};
    const bundle = await step.run.bundle(access.bundle)();
    const client = clientOf(access.pushUrl, access.ca, access.push ?? access.pull, step.signal);
    const limit = pLimit(PUSHES_AT_ONCE);
    let started = 0;
    const push = async (image: MirrorImage): Promise<void> => {
      step.status(`pushing ${image.target} (${++started} of ${missing.length})`);
      const { repository, tag } = placeOf(client, image);
      await pushImage(bundle, image.digest, repository, tag);
    };
    await Promise.all(missing.map((image) => limit(push, image))).finally(() => limit.clearQueue());
    return {};
  },

  // Running pods and other stacks may need the images, so they stay.
  remove: async () => {},
};
