import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { cached } from "../cache";
import { must } from "../command";

export interface GoBuild {
  name: string;
  version: string;
  /** Import paths of the main packages. */
  commands: string[];
  /** The variable through which the program reports its version, unless that is a constant. */
  versionVariable?: string;
  /** More variables to set, by their full names. */
  variables?: Record<string, string>;
  /** Modules to take at these versions, whatever the program's own go.mod says. */
  replace?: Record<string, string>;
  /** Programs whose name is not that of their package. */
  rename?: Record<string, string>;
  /** The source of a main package of our own, which is built in place of `commands` and named `name`. */
  main?: string;
  /** The import path of a package whose tests are built too, as a program. */
  tests?: string;
}

/** A folder holding programs built from their Go module. */
export async function goPrograms(build: GoBuild): Promise<string> {
  const { name, version, commands, versionVariable, main } = build;
  const built = await cached(`${name}-${version}`, build, async (folder) => {
    const options = { cwd: join(folder, "module"), env: { CGO_ENABLED: "0" } };
    await mkdir(options.cwd);
    // `go install` refuses a module with replace directives, but a module of our own may depend on one.
    await must(["go", "mod", "init", `lab/${name}`], options);
    const replaced = Object.entries(build.replace ?? {}).map(([module, at]) => `-replace=${module}=${module}@${at}`);
    if (replaced.length > 0) await must(["go", "mod", "edit", ...replaced], options);
    if (main) await writeFile(join(options.cwd, "main.go"), main);
    await must(["go", "get", ...(main ? [] : ["-tool"]), ...commands.map((each) => `${each}@v${version}`)], options);
    const variables = { ...(versionVariable && { [versionVariable]: `v${version}` }), ...build.variables };
    const stamps = Object.entries(variables).map(([variable, value]) => `-X ${variable}=${value}`);
    const flags = ["-mod=mod", "-gcflags=all=-dwarf=false", "-ldflags", `-s -w ${stamps.join(" ")}`];
    await must(["go", "build", ...flags, "-o", join(folder, "bin/"), ...(main ? ["."] : commands)], options);
    if (build.tests)
      await must(["go", "test", "-c", "-vet=off", ...flags, "-o", join(folder, "bin/"), build.tests], options);
    for (const [from, to] of Object.entries(build.rename ?? {}))
      await rename(join(folder, "bin", from), join(folder, "bin", to));
    await rm(options.cwd, { recursive: true });
  });
  return join(built, "bin");
}

/** The read-only folder in which Go keeps a module's files. */
export async function moduleFolder(module: string, version: string): Promise<string> {
  return JSON.parse(await must(["go", "mod", "download", "-json", `${module}@v${version}`], { cwd: "/" })).Dir;
}

export async function moduleFile(module: string, version: string, path: string): Promise<string> {
  return readFile(join(await moduleFolder(module, version), path), "utf8");
}

/** Builds with no optimisation, which takes a third less time. */
export const QUICK_BUILD = "go build -mod=mod -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w'";

/** For a module that needs its own replace directives or its C files. `script` runs in it, and fills `$OUT`. */
export async function builtInModule(module: string, version: string, script: string): Promise<string> {
  const name = `${module.split("/").at(-1)}-${version}`;
  const built = await cached(name, { module, script }, async (folder) => {
    const copy = join(folder, "module");
    await must(["cp", "-r", "--no-preserve=mode", await moduleFolder(module, version), copy]);
    await rm(join(copy, "vendor"), { recursive: true, force: true });
    await mkdir(join(folder, "bin"));
    await must(["sh", "-ec", script], { cwd: copy, env: { OUT: join(folder, "bin") } });
    await rm(copy, { recursive: true });
  });
  return join(built, "bin");
}
