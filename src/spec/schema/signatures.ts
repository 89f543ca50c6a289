import { z } from "zod";
import * as v from "./values";

const publisherSchema = z.strictObject({
  /**
   * The images that must be signed, by the start of their full names and with no tag, such as `ghcr.io/acme` or
   * `docker.io/library/nginx`.
   */
  images: z.array(v.sourcePrefix).min(1, "needs at least one name"),
  /** The paths of the publisher's public keys, ECDSA P-256 or RSA in PEM. A signature by any one of them is enough. */
  publicKeyFiles: z.array(v.path).min(1, "needs at least one key"),
});

export const signaturesSchema = z.strictObject({
  /** Puts each image's signatures, attestations and SBOMs in the bundle and the mirror, beside the image. */
  carry: z.boolean().default(false),
  /** The images that `carry` leaves out, by the start of their full names, such as `registry.k8s.io`. */
  except: z.array(v.sourcePrefix).default([]),
  /**
   * Makes `airlock lock` and `airlock bundle create` refuse an image that its publisher has not signed with cosign. An
   * image must pass every entry that names it, and its signatures are always carried.
   */
  require: z.array(publisherSchema).default([]),
});
