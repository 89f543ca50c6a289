import { z } from "zod";
import { ARCHITECTURES } from "../names";
import * as v from "./values";

export const artifactFields = {
  /** The bundle: a folder, or a file that ends in `.tar`. It is opened only when bytes are missing. */
  bundle: v.path,
  /** The lock file that `airlock lock` or `airlock bundle create` wrote. */
  lock: v.path,
  /** With this key, the lock and the bundle must be signed. */
  publicKeyFile: v.path.optional(),
};

const toolSchema = z.strictObject({
  /** A full version. */
  version: v.version("3.277.0"),
  /** A `.tar.gz` in the shape of the official download, in its place. */
  from: v.path.optional(),
});

export const operatorSchema = z.strictObject({
  /** The system of the machine that runs Pulumi. */
  os: z.enum(["linux", "darwin"]).default("linux"),
  /** Of its processor. */
  architecture: z.enum(ARCHITECTURES).default("amd64"),
  /** The release of Node to carry. */
  node: toolSchema,
  /** The release of the Pulumi CLI to carry. */
  pulumi: toolSchema,
  /** Resource plugins, such as `kubernetes`. */
  plugins: z
    .array(
      z.strictObject({
        /** The plugin's name. */
        name: v.name,
        ...toolSchema.shape,
      }),
    )
    .default([]),
  /** More of the project than its spec, its manifests, `node_modules` and the scripts at its top. */
  files: z.array(v.path).default([]),
});

export const carrySchema = z.strictObject({
  /** Architectures beside those of today's nodes. */
  architectures: z.array(z.enum(ARCHITECTURES)).default([]),
  /** `false` makes a bundle of programs only, for a mirror that another team fills. */
  images: z.boolean().default(true),
  /** Files or URLs. */
  manifests: z.array(v.path).default([]),
  /** Packaged charts: files, URLs or `oci://` names. */
  charts: z.array(v.path).default([]),
  /** `.deb` and `.rpm` files or URLs. */
  packages: z.array(v.path).default([]),
  /** What the machine that runs Pulumi needs at the site. */
  operator: operatorSchema.optional(),
});
