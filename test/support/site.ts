import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { stringify } from "yaml";
import { readLock } from "../../src/bundle/lock-file";
import { Registry } from "../../src/oci/registry/client";
import { pushImages } from "../../src/oci/registry/push";
import { CORE_ROLES } from "../../src/spec/names";
import { run } from "../lab/command";
import type { Spec } from "../lab/lab";
import { archive } from "../lab/upstream/archive";
import { command, isolated, scratchFolder, smallCluster } from "./cluster-file";
import { images, program } from "./images";
import { before, registry, serve } from "./servers";

export const APP = "docker.io/team/app:1";
export const ARCHIVES = {
  containerd: ["containerd", "containerd-shim-runc-v2", "ctr"],
  "cni-plugins": ["bridge", "host-local", "loopback", "portmap"],
};

export const repositoryAt = (url: string, path: string, options = {}) => new Registry(url, options).repository(path);

export function publishTo(url: string, path: string, tag: string, digest: string, options = {}) {
  return pushImages(images, [{ repository: repositoryAt(url, path, options), tag, digest }]);
}

/** A folder with a cluster's spec, in which every image and program has an upstream on this machine. */
export async function site(bundle: string = "edge.bundle", folder: string = scratchFolder()) {
  const at = (...names: string[]) => join(folder, ...names);
  const url = await registry();
  const upstream = await before(url);
  const publish = async (path: string, tag: string, image: string | Promise<string | { digest: string }>) => {
    const made = await image;
    await publishTo(url, path, tag, typeof made === "string" ? made : made.digest);
  };
  await Promise.all([
    ...CORE_ROLES.map((role) => publish(`k8s/core/${role}`, "1", images.single(role))),
    publish("team/app", "1", images.index("app", ["amd64", "arm64", "s390x"])),
  ]);

  const downloads = new Map(["kubeadm", "kubelet"].map((name) => [`/1.34.3/amd64/${name}`, program(name)]));
  for (const [name, programs] of Object.entries(ARCHIVES)) {
    const files = [...programs, "unused"].map((each) => [`bin/${each}`, { program: program(each) }]);
    downloads.set(`/${name}.tgz`, (await archive(Object.fromEntries(files))).bytes);
  }
  for (const name of ["kubectl", "runc"]) writeFileSync(at(`${name}.amd64`), program(name));
  const web = await serve(({ url: path = "" }, response) =>
    response.writeHead(downloads.has(path) ? 200 : 404).end(downloads.get(path)),
  );
  const spec: Spec = {
    ...smallCluster,
    bundle,
    upstream: {
      registries: { "registry.k8s.io": `${upstream.url}/k8s`, "docker.io": upstream.url },
      binaries: {
        kubeadm: `${web}/{version}/{arch}/kubeadm`,
        kubelet: `${web}/{version}/{arch}/kubelet`,
        kubectl: "kubectl.{arch}",
        runc: "runc.{arch}",
        containerd: `${web}/containerd.tgz`,
        "cni-plugins": `${web}/cni-plugins.tgz`,
      },
    },
    images: {
      repository: "registry.k8s.io/core",
      overrides: Object.fromEntries(CORE_ROLES.map((role) => [role, { tag: "1" }])),
      extra: [APP],
    },
  };

  const env: Record<string, string> = { ...isolated };
  /** Runs the command on `spec` as it is now. A string is split into words. */
  const attempt = (words: string | string[], prefix: string[] = []) => {
    writeFileSync(at("cluster.yaml"), stringify(spec));
    return run([...prefix, ...command, ...(typeof words === "string" ? words.split(" ") : words)], {
      cwd: folder,
      env,
    });
  };
  const ending = (expected: number) => async (words: string | string[], prefix?: string[]) => {
    const { code, stdout, stderr } = await attempt(words, prefix);
    expect(code, stdout + stderr).toBe(expected);
    expect(stderr).not.toContain("    at ");
    return stderr + stdout;
  };
  const lock = () => readLock(at("edge.lock.json"));
  const locked = (source: string) => lock().images.find((image) => image.source === source);
  return {
    at,
    url,
    upstream,
    web,
    spec,
    env,
    publish,
    downloads,
    attempt,
    ok: ending(0),
    refusal: ending(1),
    lock,
    locked,
  };
}
