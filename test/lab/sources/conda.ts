import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { cached } from "../cache";
import { must } from "../command";

let queue: Promise<unknown> = Promise.resolve();

/** A folder holding the programs of some conda-forge packages, all at one version. */
export function condaPrograms(name: string, version: string, packages = [name]): Promise<string> {
  const specs = packages.map((each) => `${each}==${version}`);
  return cached(`${name}-${version}`, specs, async (folder) => {
    const prefix = join(folder, "prefix");
    // Runs of micromamba contend for the lock on its own cache, so they take turns.
    const create = () => must(["micromamba", "create", "-y", "-p", prefix, "--no-deps", "-c", "conda-forge", ...specs]);
    queue = queue.then(create, create);
    await queue;
    await rename(join(prefix, "bin"), join(folder, "bin"));
    await rm(prefix, { recursive: true });
  }).then((folder) => join(folder, "bin"));
}

/** A Python that has some packages from PyPI. */
export async function pythonWith(name: string, packages: string[]): Promise<string> {
  const folder = await cached(name, packages, async (draft) => {
    await must(["micromamba", "create", "-y", "-p", join(draft, "prefix"), "-c", "conda-forge", "python=3.11", "pip"]);
    await must([join(draft, "prefix/bin/python3"), "-m", "pip", "install", ...packages]);
  });
  return join(folder, "prefix/bin/python3");
}

export const pythonWithPulumi = (version: string) =>
  pythonWith(`python-${version}`, [`pulumi==${version}`, "parver==0.5", "setuptools<80", "wheel"]);
