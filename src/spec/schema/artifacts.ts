import { z } from "zod";
import { ARCHITECTURES } from "../names";
import * as v from "./values";

export const artifactFields = {
  /**
   * The path of the bundle that `airlock bundle create` wrote: a folder, or a file that ends in `.tar`. `pulumi up`
   * reads images and binaries from it only when a machine lacks them.
   */
  bundle: v.path,
  /**
   * The path of the lock file, which has the digest of every image, binary and file. `airlock lock` and
   * `airlock bundle create` write it.
   */
  lock: v.path,
  /**
   * The path of a public key, such as `cosign.pub`. Airlock then refuses a lock or a bundle that is not signed with the
   * matching private key.
   */
  publicKeyFile: v.path.optional(),
};

const toolSchema = z.strictObject({
  /** The full version to download, as `major.minor.patch`. */
  version: v.version("3.277.0"),
  /** A `.tar.gz` to use instead of the official download. It must have the same layout. */
  from: v.path.optional(),
});

export const operatorSchema = z.strictObject({
  /** The operating system of the machine that runs Pulumi at the site. `darwin` is macOS. */
  os: z.enum(["linux", "darwin"]).default("linux"),
  /** The CPU architecture of the machine that runs Pulumi at the site. */
  architecture: z.enum(ARCHITECTURES).default("amd64"),
  /** The release of Node.js to put in the bundle. */
  node: toolSchema,
  /** The release of the Pulumi CLI to put in the bundle. */
  pulumi: toolSchema,
  /** Pulumi resource plugins to put in the bundle. Add-ons need the `kubernetes` plugin. */
  plugins: z
    .array(
      z.strictObject({
        /** The name of the Pulumi plugin, such as `kubernetes`. */
        name: v.name,
        ...toolSchema.shape,
      }),
    )
    .default([]),
  /**
   * More files and folders of the Pulumi project to put in the bundle. These are always included: the spec,
   * `Pulumi.yaml`, `package.json` and its lock, `tsconfig.json`, `node_modules`, the scripts in the project's top
   * folder, and the add-ons' `valuesFiles`.
   */
  files: z.array(v.path).default([]),
});

export const carrySchema = z.strictObject({
  /**
   * More CPU architectures to bundle, for nodes that you will add later. Those of the nodes in the spec are always
   * bundled.
   */
  architectures: z.array(z.enum(ARCHITECTURES)).default([]),
  /** Whether the bundle holds the images. Set it to `false` if another team fills the registry at `mirror.url`. */
  images: z.boolean().default(true),
  /**
   * More Kubernetes manifests to put in the bundle, as files or URLs. They are not deployed. `airlock bundle extract`
   * writes them out.
   */
  manifests: z.array(v.path).default([]),
  /**
   * More packaged Helm charts to put in the bundle, as files, URLs or `oci://` names. They are not deployed.
   * `airlock bundle extract` writes them out.
   */
  charts: z.array(v.path).default([]),
  /**
   * `.deb` and `.rpm` packages for the nodes, as files or URLs. Each node installs those that suit its distribution and
   * architecture. List their dependencies too.
   */
  packages: z.array(v.path).default([]),
  /**
   * Adds Node.js, the Pulumi CLI and your project to the bundle, for a site where the machine that runs Pulumi does not
   * have them.
   */
  operator: operatorSchema.optional(),
});
