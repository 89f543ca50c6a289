import { chmod, rm } from "node:fs/promises";
import { join } from "node:path";
import { cached } from "../cache";
import { must } from "../command";
import { architecture, installPackages } from "../machine";

// curl follows the machine's proxy settings, which Node's fetch does not.
const download = (url: string, file: string) => must(["curl", "-fsSL", "--retry", "3", "--output", file, url]);

function unpacked(name: string, url: string): Promise<string> {
  return cached(name, url, async (folder) => {
    const archive = join(folder, "archive.tar.gz");
    await download(url, archive);
    await must(["tar", "--extract", "--no-same-owner", "--file", archive, "--directory", folder]);
    await rm(archive);
  });
}

async function downloaded(program: string, version: string, url: string): Promise<string> {
  const folder = await cached(`${program}-${version}`, url, async (draft) => {
    await download(url, join(draft, program));
    await chmod(join(draft, program), 0o755);
  });
  return join(folder, program);
}

export function officialKubernetes(program: string, version: string): Promise<string> {
  return downloaded(program, version, `https://dl.k8s.io/release/v${version}/bin/linux/${architecture}/${program}`);
}

export async function officialTool(name: string, version: string): Promise<string> {
  const release = (project: string, file: string) =>
    `https://github.com/${project}/releases/download/v${version}/${file}`;
  if (name === "cosign") return downloaded(name, version, release("sigstore/cosign", `cosign-linux-${architecture}`));
  if (name === "skopeo") {
    // Its makers publish no build.
    await installPackages(["skopeo"]);
    return "skopeo";
  }
  const machine = architecture === "amd64" ? "x86_64" : architecture;
  const url =
    name === "crane"
      ? release("google/go-containerregistry", `go-containerregistry_Linux_${machine}.tar.gz`)
      : release(
          name === "syft" ? "anchore/syft" : "oras-project/oras",
          `${name}_${version}_linux_${architecture}.tar.gz`,
        );
  return join(await unpacked(`${name}-${version}`, url), name);
}

/** The folder that holds the CLI and its language hosts. */
export async function officialPulumi(version: string): Promise<string> {
  const url = `https://get.pulumi.com/releases/sdk/pulumi-v${version}-linux-${process.arch}.tar.gz`;
  return join(await unpacked(`pulumi-${version}`, url), "pulumi");
}

export async function officialRegistry(version: string): Promise<string> {
  const release = `https://github.com/distribution/distribution/releases/download/v${version}`;
  const folder = await unpacked(`registry-${version}`, `${release}/registry_${version}_linux_${architecture}.tar.gz`);
  return join(folder, "registry");
}
