import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { cached } from "../cache";
import { must, onPath } from "../command";
import { type MachineKind, machineImage } from "../hosts/machine-image";
import { hostRoot } from "../hosts/root";
import { installPackages } from "../machine";
import { builtInModule, QUICK_BUILD } from "../sources/go";
import { copies, NOTE, tarball } from "./binaries";

export const runtimeVersions = { crio: "1.34.0", criDockerd: "0.3.14" };

/** The .deb files that a new host lacks in order to have some packages. */
export const debianPackages = async (...names: string[]) => packagesFor(await hostRoot(), names);

/** The same for a virtual machine. */
export const machinePackages = async (kind: MachineKind, ...names: string[]) =>
  packagesFor(join(await machineImage(kind), "root"), names);

async function packagesFor(root: string, names: string[]): Promise<string[]> {
  const folder = await cached(`packages-${names[0]}`, { root, names }, async (draft) => {
    const settings = {
      "Dir::Etc::SourceList": join(root, "etc/apt/sources.list"),
      "Dir::Etc::SourceParts": "/dev/null",
      "Dir::Etc::TrustedParts": join(root, "etc/apt/trusted.gpg.d"),
      "Dir::State::status": join(root, "var/lib/dpkg/status"),
      "Dir::State::Lists": join(draft, "lists"),
      "Dir::Cache": draft,
      "APT::Sandbox::User": "root",
    };
    const apt = ["apt-get", ...Object.entries(settings).flatMap((pair) => ["-o", pair.join("=")])];
    await must(["mkdir", "-p", "lists/partial", "archives/partial"], { cwd: draft });
    await must([...apt, "-o", "APT::Update::Post-Invoke::=", "update"]);
    await must([...apt, "install", "--yes", "--download-only", "--no-install-recommends", ...names]);
    await must(["rm", "-rf", "lists"], { cwd: draft });
  });
  const files = await readdir(join(folder, "archives"));
  return files.filter((file) => file.endsWith(".deb")).map((file) => join(folder, "archives", file));
}

/** In the shape of the official static bundle, with Debian's conmon. */
export async function crioTarball(): Promise<string> {
  if (!onPath("gcc")) await installPackages(["gcc", "libc6-dev"]);
  const tags = "containers_image_openpgp,exclude_graphdriver_btrfs,containers_image_ostree_stub";
  const script = `CGO_ENABLED=1 ${QUICK_BUILD} -tags ${tags} -o "$OUT/" ./cmd/crio; gcc -static -o "$OUT/pinns" pinns/src/*.c`;
  const built = await builtInModule("github.com/cri-o/cri-o", runtimeVersions.crio, script);
  const conmon = (await debianPackages("conmon")).find((file) => file.includes("/conmon_")) ?? "";
  const unpacked = await cached("conmon", conmon, (draft) => must(["dpkg-deb", "--extract", conmon, draft]));
  return tarball("cri-o.tar.gz", {
    ...copies("cri-o/bin/", built, ["crio", "pinns"]),
    ...copies("cri-o/bin/", join(unpacked, "usr/bin"), ["conmon"]),
    "cri-o/completions/bash/crio": NOTE,
    "cri-o/etc/crio": NOTE,
  });
}

export async function criDockerdTarball(): Promise<string> {
  const script = `CGO_ENABLED=0 ${QUICK_BUILD} -o "$OUT/cri-dockerd" .`;
  const built = await builtInModule("github.com/Mirantis/cri-dockerd", runtimeVersions.criDockerd, script);
  return tarball("cri-dockerd.tgz", copies("cri-dockerd/", built, ["cri-dockerd"]));
}

/** Root in a lab lacks some capabilities. containerd can do without them, and the others get a runc that asks for less. */
export const gentleRunc = (runc: string) => `#!/bin/sh
for word; do
  [ "$last" != --bundle ] || sed -Ei 's/"oomScoreAdj": *-[0-9]+/"oomScoreAdj":0/; s/"CAP_SYS(_RESOURCE|_TIME|_MODULE|_RAWIO|LOG)"/"CAP_KILL"/g' "$word/config.json"
  last=$word
done
exec ${runc} "$@"
`;
