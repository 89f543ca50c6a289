import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { eventually } from "../wait";

const top = "/sys/fs/cgroup";

export interface Cgroups {
  /** What to remove once the host is off. */
  owned: string[];
  /** What the host's first process joins. */
  joined: string[];
  /** Goes before the command that boots the host. */
  prefix: string[];
}

export function createCgroups(name: string): Cgroups {
  return existsSync(join(top, "cgroup.controllers")) ? version2(name) : version1(name);
}

/** A child of the caller's own cgroup in each hierarchy, so that the caller's limits still hold. */
function version1(name: string): Cgroups {
  const folders: string[] = [];
  for (const line of readFileSync("/proc/self/cgroup", "utf8").trim().split("\n")) {
    const [, controllers = "", own = ""] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    const hierarchy = join(top, controllers.replace("name=", "") || "unified");
    if (!existsSync(hierarchy)) continue;
    // A container sees its own cgroup at the top of the mount, whatever its path says.
    const folder = join(existsSync(join(hierarchy, own)) ? join(hierarchy, own) : hierarchy, name);
    mkdirSync(folder, { recursive: true });
    if (controllers.split(",").includes("cpuset")) inheritCpus(folder);
    folders.push(folder);
  }
  return { owned: folders, joined: folders, prefix: [] };
}

/** A new cpuset has no CPUs and accepts no process. */
function inheritCpus(folder: string): void {
  for (const file of ["cpuset.cpus", "cpuset.mems"]) {
    writeFileSync(join(folder, file), readFileSync(join(dirname(folder), file)));
  }
  writeFileSync(join(folder, "cgroup.clone_children"), "1");
}

/**
 * A cgroup that holds processes cannot hand controllers down, which rules out the caller's own.
 * Where systemd owns the tree, it is asked for a delegated scope.
 */
function version2(name: string): Cgroups {
  const systemd = existsSync("/run/systemd/system");
  const folder = systemd ? join(top, "system.slice", `${name}.scope`) : join(top, name);
  const scope = ["systemd-run", "--scope", "--quiet", "--collect", "--slice=system.slice", `--unit=${name}`];
  const prefix = [
    ...(systemd ? [...scope, "--property=Delegate=yes", "--property=TasksMax=infinity", "--"] : []),
    ...["bash", join(__dirname, "delegate.sh"), folder],
  ];
  return { owned: [folder], joined: [join(folder, "host")], prefix };
}

/** The kernel refuses while a process is left, so success also means that the host has stopped. */
export function removeCgroups(folders: string[]): Promise<void> {
  return eventually("a host's processes to end", 60, () => {
    const all = folders.filter(existsSync).flatMap(deepestFirst);
    // A frozen process does not act on SIGKILL under cgroup v1, and holds its cgroups in every hierarchy.
    for (const state of all.map((folder) => join(folder, "freezer.state")).filter(existsSync))
      writeFileSync(state, "THAWED");
    for (const folder of all) rmdirSync(folder);
  });
}

function deepestFirst(folder: string): string[] {
  const children = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  return [...children.flatMap(({ name }) => deepestFirst(join(folder, name))), folder];
}
