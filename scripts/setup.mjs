// Installs and builds whatever is out of date, so that each npm script works in a fresh clone.
// It prints to standard error only: callers parse the output of the command that follows it.
import { spawnSync } from "node:child_process";
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function npm(...args) {
  const windows = process.platform === "win32";
  const { status } = spawnSync("npm", args, { cwd: root, stdio: ["ignore", 2, 2], shell: windows });
  if (status !== 0) process.exit(status ?? 1);
}

// An install that was interrupted may have its record, and still lack its commands.
const installedAt = changedAt("node_modules/.bin/tsc") && changedAt("node_modules/.package-lock.json");
if (installedAt < changedAt("package-lock.json")) npm("ci");

const sources = readdirSync(join(root, "src"), { recursive: true }).map((file) => join("src", file));
const others = ["package.json", "tsconfig.json", "schema/pulumi.json", "scripts/bundle.mjs"];
if (changedAt("dist/.built") < Math.max(...[...sources, ...others].map(changedAt))) {
  npm("run", "-s", "build");
  writeFileSync(join(root, "dist/.built"), "");
}
