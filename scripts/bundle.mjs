// Replaces each entry point in dist/ by one file with all of Airlock's code that it needs, since Node takes longer to
// find and open hundreds of modules than to run them. Dependencies stay outside, so that users can update them.
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

await build({
  absWorkingDir: fileURLToPath(new URL("..", import.meta.url)),
  entryPoints: ["index", "cli/main", "provider/main", "provider/component-host"].map((name) => `src/${name}.ts`),
  outdir: "dist",
  bundle: true,
  packages: "external",
  platform: "node",
  target: "node20",
  logLevel: "warning",
});
