import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { cached } from "../cache";
import { must } from "../command";
import { prepareMachine } from "../machine";

export const suite = "bookworm";

/** What the suite ships. A stable release takes fixes but keeps these numbers. */
export const debianVersions = {
  containerd: "1.6.20",
  runc: "1.1.5",
  cniPlugins: "1.1.1",
  registry: "2.8.2",
  busybox: "1.35.0",
};

export async function debootstrap(folder: string, packages: string[], ...flags: string[]): Promise<void> {
  await prepareMachine();
  const options = ["--variant=minbase", `--include=${packages.join(",")}`, ...flags];
  // With mounts of its own, an interrupted run leaves no /proc behind in the cache.
  await must(["unshare", "--mount", "debootstrap", ...options, suite, folder]);
}

const programs = [
  "busybox-static",
  "conntrack",
  "containerd",
  "containernetworking-plugins",
  "docker-registry",
  "iproute2",
  "ipset",
  "iptables",
  "netbase",
  "runc",
];

/** A tree of Debian's programs and their libraries: unpacked, never installed, so no service starts. */
function unpacked(name: string, programs: string[]): Promise<string> {
  return cached(name, { suite, programs }, async (folder) => {
    const download = join(folder, "download");
    await mkdir(download);
    await debootstrap(download, programs, "--download-only");
    const archives = join(download, "var/cache/apt/archives");
    for (const file of await readdir(archives)) {
      if (file.endsWith(".deb")) await must(["dpkg-deb", "--extract", join(archives, file), folder]);
    }
    await rm(download, { recursive: true });
  });
}

export const debianPrograms = () => unpacked("debian-programs", programs);
export const promtoolPath = async () => join(await unpacked("promtool", ["prometheus"]), "usr/bin/promtool");
