import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, readFileSync, statSync } from "node:fs";
import { createServer, type RequestListener, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { posix } from "node:path";
import { architecture } from "../machine";
import { debianVersions } from "../sources/debian";
import type { Versions } from "./binaries";

// The download sites, with the paths, the checksum files and the redirects that the real ones have.

export const SITES = ["dl.k8s.io", "github.com"];

/** The file at `path`, and the name beside it of the file with its SHA-256. */
export interface Download {
  path: string;
  file: string;
  sums: string;
}

export function officialPaths(versions: Versions, files: Record<string, string>): Download[] {
  const { kubernetesVersion, containerd, registry } = versions;
  const { runc, cniPlugins } = debianVersions;
  const download = (program: string, folder: string, name: string, sums = `${name}.sha256`): Download => ({
    path: `/${folder}/${name}`,
    file: files[program] ?? "",
    sums: `/${folder}/${sums}`,
  });
  const release = (project: string, version: string) => `github.com/${project}/releases/download/v${version}`;
  const runtime = `containerd-static-${containerd}-linux-${architecture}.tar.gz`;
  const tools = kubernetesVersion.replace(/\d+$/, "0");
  return [
    ...["kubeadm", "kubelet", "kubectl"].map((name) =>
      download(name, `dl.k8s.io/release/v${kubernetesVersion}/bin/linux/${architecture}`, name),
    ),
    download("containerd", release("containerd/containerd", containerd), runtime, `${runtime}.sha256sum`),
    download("runc", release("opencontainers/runc", runc), `runc.${architecture}`, "runc.sha256sum"),
    download(
      "cni-plugins",
      release("containernetworking/plugins", cniPlugins),
      `cni-plugins-linux-${architecture}-v${cniPlugins}.tgz`,
    ),
    download(
      "registry",
      release("distribution/distribution", registry),
      `registry_${registry}_linux_${architecture}.tar.gz`,
    ),
    download("crictl", release("kubernetes-sigs/cri-tools", tools), `crictl-v${tools}-linux-${architecture}.tar.gz`),
  ];
}

async function listen(port: number, answer: RequestListener): Promise<Server> {
  const server = createServer(answer).listen(port, "127.0.0.1");
  await once(server, "listening");
  return server;
}

/** Like the real ones, it sends each request on to another origin, which has the bytes. Gives what stops it. */
export async function serveSites(port: number, downloads: Download[]): Promise<() => void> {
  const find = (url = "") => downloads.find(({ path, sums }) => [path, sums].includes(url));
  const storage = await listen(0, ({ url = "", method }, reply) => {
    const [asked] = url.split("?");
    const { path = "", file = "" } = find(asked) ?? {};
    if (!file) return reply.writeHead(404).end();
    if (asked === path) {
      reply.writeHead(200, { "content-length": statSync(file).size });
      return method === "HEAD" ? reply.end() : createReadStream(file).pipe(reply);
    }
    const sum = createHash("sha256").update(readFileSync(file)).digest("hex");
    return reply.end(path.startsWith("/dl.k8s.io") ? sum : `${sum}  ${posix.basename(path)}\n`);
  });
  const origin = `http://127.0.0.1:${(storage.address() as AddressInfo).port}`;
  const front = await listen(port, ({ url }, reply) =>
    find(url) ? reply.writeHead(302, { location: `${origin}${url}?signature=lab` }).end() : reply.writeHead(404).end(),
  );
  return () => {
    for (const server of [front, storage]) server.close().closeAllConnections();
  };
}
