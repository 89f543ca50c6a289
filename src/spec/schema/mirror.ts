import { z } from "zod";
import { SHARED_FORMAT } from "../names";
import { machineFields } from "./node";
import { sshHostSchema } from "./ssh";
import * as v from "./values";

const loginSchema = z.strictObject({
  /** The user name at the registry. */
  username: v.text.regex(/^[^:]*$/, "must not contain a colon"),
  /** The password at the registry. It is stored as a secret. */
  password: v.text,
});

const hostSchema = z.strictObject(machineFields);

export const mirrorFields = {
  /**
   * The machine on which Airlock installs a registry. It needs an IPv4 address, and may also be a node. Give one of
   * `host`, `hosts` and `url`.
   */
  host: hostSchema.optional(),
  /**
   * Several machines, in place of `host`. Each holds every image, and nodes pull from one that answers. The address of
   * the first is part of the images' names, so keep that one first.
   */
  hosts: z.array(hostSchema).min(1, "needs at least one machine").max(9, "must have at most 9 machines").optional(),
  /**
   * Runs the registry in Docker containers on `host`, instead of under systemd. It needs the package `@pulumi/docker`.
   */
  container: z
    .strictObject({
      /** The image of the Distribution registry, such as `registry:3.0.0`. Set the mirror's `version` to match. */
      image: v.image,
      /**
       * A local archive to take the image from, instead of a registry: an OCI layout, an OCI archive or a `docker save`
       * archive.
       */
      from: v.path.optional(),
    })
    .optional(),
  /** The version of the Distribution registry to install on `host`. */
  version: v.version("3.0.0").default("3.0.0"),
  /** The read-only port on `host`, from which nodes pull. */
  port: v.port.default(5000),
  /** The writable port on `host`, to which the machine that runs Pulumi pushes. */
  pushPort: v.port.default(5001),
  /**
   * Opens `port` and `pushPort` in the firewalld or ufw of `host`. In a `cluster.yaml`, the default is the value of
   * `firewall.open`.
   */
  openFirewall: z.boolean().optional(),
  /**
   * Whether the registry on `host` serves HTTPS, with a CA that Airlock creates. With `false`, its passwords cross the
   * network unencrypted.
   */
  tls: z.boolean().default(true),
  /** Lets anyone pull from the registry on `host` without credentials. Nodes then hold none. */
  anonymousPull: z.boolean().default(false),
  /** Raise this number to rotate the CA of the registry on `host`. */
  caGeneration: z.int().min(1).default(1),
  /** Raise this number to rotate the pull and push credentials of the registry on `host`. */
  loginGeneration: z.int().min(1).default(1),
  /**
   * The URL of an existing registry, with an optional path, such as `https://harbor.example/platform`. Give one of
   * `host`, `hosts` and `url`.
   */
  url: v.registryUrl.optional(),
  /** The file with the CA certificate of the registry at `url`, if it has a private CA: PEM, DER or PKCS #7. */
  caFile: v.path.optional(),
  /** The CA certificate of the registry at `url` as PEM text, instead of `caFile`. */
  ca: v.text.optional(),
  /** The URL to push images to, if it differs from `url`. */
  pushUrl: v.registryUrl.optional(),
  /** The format version of a mirror's `pullAccess` or `pushAccess` output. Do not set it yourself. */
  sharedFormat: z.literal(SHARED_FORMAT, "comes from a later release of Airlock; update this one").optional(),
  /** The further machines of a mirror, in its `pullAccess` or `pushAccess` output. Do not set it yourself. */
  replicas: z
    .array(
      z.strictObject({
        /** The URL from which nodes pull. */
        url: v.registryUrl,
        /** The URL to which images are pushed. */
        pushUrl: v.registryUrl.optional(),
      }),
    )
    .optional(),
  /**
   * The credentials with which nodes pull from `url`. Every node stores them, so give them no right to push. `docker`
   * uses those that `docker login` stored on the machine that runs Pulumi.
   */
  pull: z.union([z.literal("docker"), loginSchema]).optional(),
  /**
   * The credentials with which Airlock pushes to `url`. They never reach a node. Default: those that `docker login`
   * stored, or else `pull`.
   */
  push: loginSchema.optional(),
  /** Set it if another team fills the registry at `url`. Airlock then checks the images there, and writes nothing. */
  readOnly: z.boolean().default(false),
  /**
   * The repository below `url` in which each stack records the tags that it needs, so that no other stack prunes them.
   * Default `airlock/claims`.
   */
  claims: v.mirrorPath.optional(),
  /**
   * The URL of an HTTP proxy through which the machine that runs Pulumi reaches the mirror. It cannot be combined with
   * `via`.
   */
  proxy: v.proxyUrl.optional(),
  /**
   * An SSH host through which the machine that runs Pulumi tunnels to the mirror. It may be the mirror's own machine.
   */
  via: sshHostSchema.optional(),
};
export const mirrorSchema = z.strictObject(mirrorFields);
