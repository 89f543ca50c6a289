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
    const flags = ["-gcflags=all=-dwarf=false", "-ldflags", `-s -w -X ${versionVariable}=v${version}`];
    await must(["go", "build", ...flags, "-o", join(folder, "bin/"), ...commands], options);
    await rm(options.cwd, { recursive: true });
  });
  return join(built, "bin");
}

/** Builds with no optimisation, which takes a third less time. */
export const QUICK_BUILD = "go build -mod=mod -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w'";

/** For a module that needs its own replace directives or its C files. `script` runs in it, and fills `$OUT`. */
export async function builtInModule(module: string, version: string, script: string): Promise<string> {
  const name = `${module.split("/").at(-1)}-${version}`;
  const built = await cached(name, { module, script }, async (folder) => {
    const { Dir } = JSON.parse(
      await must(["go", "mod", "download", "-json", `${module}@v${version}`], { cwd: folder }),
    );
    const copy = join(folder, "module");
    await must(["cp", "-r", "--no-preserve=mode", Dir, copy]);
    await rm(join(copy, "vendor"), { recursive: true, force: true });
    await mkdir(join(folder, "bin"));
    await must(["sh", "-ec", script], { cwd: copy, env: { OUT: join(folder, "bin") } });
    await rm(copy, { recursive: true });
  });
  return join(built, "bin");
}
