// The compiler keeps the output of a source file that has moved or gone, and `npm pack` would ship it.
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
for (const file of readdirSync(join(root, "dist"), { recursive: true })) {
  const source = file.replace(/\.(js|d\.ts)$/, ".ts");
  if (source !== file && !existsSync(join(root, "src", source))) rmSync(join(root, "dist", file));
}
