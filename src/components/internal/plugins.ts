import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { codeOf, Failure } from "../../base";
import { namesPlugin, projectAround } from "../../spec/file/project-file";
import { perRun } from "./per-run";
import * as pulumi from "./sdk";

// Pulumi would download a plugin that it lacks, which hangs for a long time at an air-gapped site.

interface Peers {
  kubernetes: typeof import("@pulumi/kubernetes");
  docker: typeof import("@pulumi/docker");
}

function isMissing(name: string, version?: string): boolean {
  const project = projectAround(".");
  // An inline program or a unit test says nothing about where Pulumi looks.
  if (project?.name !== pulumi.getProject() || "mocks" in (pulumi.getMonitor() ?? {})) return false;
  const { PATH = "", PULUMI_HOME = join(homedir(), ".pulumi"), PULUMI_DEBUG_PROVIDERS = "" } = process.env;
  const isOnPath = PATH.split(delimiter).some((folder) =>
    ["", ".exe", ".cmd"].some((ending) => existsSync(join(folder, `pulumi-resource-${name}${ending}`))),
  );
  const installed = existsSync(join(PULUMI_HOME, "plugins")) ? readdirSync(join(PULUMI_HOME, "plugins")) : [];
  const isInstalled = installed.some((each) =>
    version ? each === `resource-${name}-v${version}` : each.startsWith(`resource-${name}-v`),
  );
  return !namesPlugin(project, name) && !isOnPath && !isInstalled && !PULUMI_DEBUG_PROVIDERS.includes(`${name}:`);
}

const lacksOwn = perRun(() => isMissing("airlock"));

export function requireOwnPlugin(): void {
  if (lacksOwn())
    throw new Failure(
      "Pulumi cannot find Airlock's plugin",
      "Pulumi.yaml has no entry for it under plugins.providers",
      "run `npx --no airlock init` in this project",
    );
}

/** An optional peer, from the project or else from beside this package. `user` is what needs it. */
export function loadPeer<N extends keyof Peers>(name: N, user: string): { sdk: Peers[N]; version: string } {
  const id = `@pulumi/${name}`;
  for (const load of [createRequire(resolve("package.json")), require]) {
    let version: string;
    try {
      ({ version } = load(`${id}/package.json`));
    } catch (error) {
      if (codeOf(error) === "MODULE_NOT_FOUND") continue;
      throw error;
    }
    if (!isMissing(name, version)) return { sdk: load(id), version };
    throw new Failure(
      `${user} needs Pulumi's plugin ${name} ${version}`,
      "it is not installed on this machine",
      `run \`pulumi plugin install resource ${name} ${version}\`, with --file if this machine is air-gapped; or list it under carry.operator.plugins`,
    );
  }
  throw new Failure(
    `${user} needs the package ${id}`,
    "it is not installed",
    `run \`npm install ${id}\` in this project`,
  );
}
