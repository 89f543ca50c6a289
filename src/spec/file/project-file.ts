import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { parse } from "yaml";
import { isTree, orUndefined, readText, type Tree, valueAt } from "../../base";

export const projectFileIn = (folder: string): string | undefined =>
  ["Pulumi.yaml", "Pulumi.yml"].map((name) => join(folder, name)).find(existsSync);

/** The `Pulumi.yaml` that Pulumi would find from this folder, unless it is unreadable, which Pulumi reports itself. */
export function projectAround(folder: string): Tree | undefined {
  const file = projectFileIn(folder);
  if (!file) return dirname(resolve(folder)) === resolve(folder) ? undefined : projectAround(dirname(resolve(folder)));
  const project: unknown = orUndefined(() => parse(readText(file, "the project"), { logLevel: "error" }));
  return isTree(project) ? project : undefined;
}

export function namesPlugin(project: Tree, name: string): boolean {
  const providers = valueAt(project, ["plugins", "providers"]);
  const isListed = Array.isArray(providers) && providers.some((each) => valueAt(each, ["name"]) === name);
  return isListed || valueAt(project, ["packages", name]) !== undefined;
}
