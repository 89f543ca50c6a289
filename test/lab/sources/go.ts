import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { cached } from "../cache";
import { must } from "../command";

export interface GoBuild {
  name: string;
  version: string;
  /** Import paths of the main packages. */
  commands: string[];
  /** The variable through which the program reports its version. */
  versionVariable: string;
}

/** A folder holding programs built from their Go module. */
export async function goPrograms(build: GoBuild): Promise<string> {
  const { name, version, commands, versionVariable } = build;
  const built = await cached(`${name}-${version}`, build, async (folder) => {
    const options = { cwd: join(folder, "module"), env: { CGO_ENABLED: "0" } };
    await mkdir(options.cwd);
    // `go install` refuses a module with replace directives, but a module of our own may depend on one.
    await must(["go", "mod", "init", "lab"], options);
    await must(["go", "get", "-tool", ...commands.map((command) => `${command}@v${version}`)], options);
    const flags = `-s -w -X ${versionVariable}=v${version}`;
    await must(["go", "build", "-ldflags", flags, "-o", join(folder, "bin/"), ...commands], options);
    await rm(options.cwd, { recursive: true });
  });
  return join(built, "bin");
}
