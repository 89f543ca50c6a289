import { z } from "zod";
import { SHARED_FORMAT } from "../names";
import { machineFields } from "./node";
import { sshHostSchema } from "./ssh";
import * as v from "./values";

const loginSchema = z.strictObject({
  /** The login's name. */
  username: v.text.regex(/^[^:]*$/, "must not hold a colon"),
  /** Always stored as a secret. */
  password: v.text,
});

export const mirrorFields = {
  /** The machine on which Airlock runs the registry. Give this or `url`. */
  host: z.strictObject(machineFields).optional(),
  /** With `host`: runs the registry in containers of that machine's Docker, through `@pulumi/docker`. */
  container: z
    .strictObject({
      /** An image of Distribution, such as `registry:3.0.0`. Set `version` to match. */
      image: v.image,
      /** An OCI layout or archive, or a `docker save` archive, to take it from. */
      from: v.path.optional(),
    })
    .optional(),
  /** The Distribution release to install. */
  version: v.version("3.0.0").default("3.0.0"),
  /** The read-only port, which nodes use. */
  port: v.port.default(5000),
  /** The writable port, which the machine that runs Pulumi uses. */
  pushPort: v.port.default(5001),
  /** Opens those two ports in the host's firewalld or ufw. In a whole cluster's spec, the default is `firewall.open`. */
  openFirewall: z.boolean().optional(),
  /** Whether it serves HTTPS, with a CA of its own. */
  tls: z.boolean().default(true),
  /** Lets anyone pull. Nodes then hold no credential. */
  anonymousPull: z.boolean().default(false),
  /** Raise it to give the mirror a new CA. */
  caGeneration: z.int().min(1).default(1),
  /** Raise it to give the mirror new logins. */
  loginGeneration: z.int().min(1).default(1),
  /** An existing registry, with an optional path: `https://harbor.example/platform`. */
  url: v.registryUrl.optional(),
  /** With `url`: the PEM file of its private CA. */
  caFile: v.path.optional(),
  /** With `url`: its private CA itself, in place of `caFile`. */
  ca: v.text.optional(),
  /** With `url`: where images are pushed, if that is another port or name. */
  pushUrl: v.registryUrl.optional(),
  /** Set by a mirror's `pullAccess` and `pushAccess` outputs. */
  sharedFormat: z.literal(SHARED_FORMAT, "comes from a later release of Airlock; update this one").optional(),
  /** With `url`: the login that nodes hold. `docker` takes it from Docker's credential file or helper. */
  pull: z.union([z.literal("docker"), loginSchema]).optional(),
  /** With `url`: the login that fills the mirror. It never reaches a node. Default Docker's, and then `pull`. */
  push: loginSchema.optional(),
  /** With `url`: another team fills it. Airlock checks it, and writes nothing. */
  readOnly: z.boolean().default(false),
  /** With `url`: the repository below it in which stacks note the tags that they need. Default `airlock/claims`. */
  claims: v.mirrorPath.optional(),
  /** An HTTP proxy between the machine that runs Pulumi and the mirror. */
  proxy: v.proxyUrl.optional(),
  /** An SSH host through which the machine that runs Pulumi reaches the mirror. It may be the mirror's own. */
  via: sshHostSchema.optional(),
};
export const mirrorSchema = z.strictObject(mirrorFields);
