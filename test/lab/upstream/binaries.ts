import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { cached } from "../cache";
import { kubernetesPrograms } from "../programs";
import { debianPrograms, debianVersions } from "../sources/debian";
import { goPrograms } from "../sources/go";
import { together } from "../wait";
import { archive, type Files } from "./archive";

export interface Versions {
  kubernetesVersion: string;
  containerd: string;
  registry: string;
  /** Builds the CoreDNS that kubeadm asks for, in place of conda-forge's old one. */
  ownCoredns?: boolean;
  /** The tag of an etcd to run in place of the one that kubeadm asks for. */
  etcd?: string;
}

/** The minors of Airlock's defaults. From packages, these have to be built, and not every module proxy has all that containerd 2.3.9 needs. */
export const newest = { containerd: "2.3.8", registry: "3.0.0" };

/** In place of the files in an official archive that are no programs. */
export const NOTE = { text: "Not a program.\n" };

export async function tarball(name: string, files: Files): Promise<string> {
  const folder = await cached(name.replace(/\.(tar\.gz|tgz)$/, "-archive"), files, async (draft) =>
    writeFile(join(draft, name), (await archive(files)).bytes),
  );
  return join(folder, name);
}

export const copies = (prefix: string, folder: string, names: string[]): Files =>
  Object.fromEntries(names.map((name) => [`${prefix}${name}`, { copy: join(folder, name) }]));

export async function containerdTarball(version: string): Promise<string> {
  const names = ["containerd", "containerd-shim-runc-v2", "ctr"];
  const module = "github.com/containerd/containerd/v2";
  if (version !== debianVersions.containerd && !version.startsWith("2.")) {
    throw new Error(`the lab has containerd ${debianVersions.containerd} or 2.x, not ${version}`);
  }
  const folder =
    version === debianVersions.containerd
      ? join(await debianPrograms(), "usr/bin")
      : await goPrograms({
          name: "containerd",
          version,
          commands: names.map((name) => `${module}/cmd/${name}`),
          versionVariable: `${module}/version.Version`,
        });
  return tarball(`containerd-${version}.tar.gz`, copies("bin/", folder, names));
}

/** Module proxies lack some releases of cri-tools, so this one stands in for that of every minor. */
export const CRICTL_VERSION = "1.34.0";

export async function crictlTarball(): Promise<string> {
  const module = "sigs.k8s.io/cri-tools";
  const build = { commands: [`${module}/cmd/crictl`], versionVariable: `${module}/pkg/version.Version` };
  const folder = await goPrograms({ name: "crictl", version: CRICTL_VERSION, ...build });
  return tarball("crictl.tar.gz", copies("", folder, ["crictl"]));
}

export async function registryProgram(version: string): Promise<string> {
  if (version === debianVersions.registry) return join(await debianPrograms(), "usr/bin/docker-registry");
  const module = "github.com/distribution/distribution/v3";
  const build = { commands: [`${module}/cmd/registry`], versionVariable: `${module}/version.version` };
  return join(await goPrograms({ name: "registry", version, ...build }), "registry");
}

/** Local files in the shape of the official downloads, under the names that `upstream.binaries` uses. */
export async function upstreamBinaries(versions: Versions) {
  const [debian, kubernetes, containerd, registry] = await together([
    debianPrograms(),
    kubernetesPrograms(versions.kubernetesVersion),
    containerdTarball(versions.containerd),
    registryProgram(versions.registry),
  ]);
  const cni = join(debian, "usr/lib/cni");
  const plugins = { ...copies("./", cni, await readdir(cni)), "./LICENSE": NOTE, "./README.md": NOTE };
  return {
    kubeadm: join(kubernetes, "kubeadm"),
    kubelet: join(kubernetes, "kubelet"),
    kubectl: join(kubernetes, "kubectl"),
    containerd,
    runc: join(debian, "usr/sbin/runc"),
    "cni-plugins": await tarball("cni-plugins.tgz", plugins),
    registry: await tarball("registry.tar.gz", { LICENSE: NOTE, "README.md": NOTE, registry: { copy: registry } }),
  };
}
