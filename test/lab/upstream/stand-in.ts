import { readFileSync } from "node:fs";
import { join } from "node:path";
import { etcdOnTheWay } from "../../../src/images/upgrade-path";
import { listedTags } from "../../../src/images/versions";
import { cached } from "../cache";
import { must } from "../command";
import { isPackaged, kubernetesPrograms } from "../programs";
import { builtCoredns, builtEtcd, builtKubeRouter, builtPause } from "../sources/built";
import { condaPrograms } from "../sources/conda";
import { debianPrograms } from "../sources/debian";
import { together } from "../wait";
import { crictlTarball, upstreamBinaries, type Versions } from "./binaries";
import { describeImages, type Ingredients } from "./images";
import { kubeRouterImage } from "./kube-router";
import { publish } from "./publish";
import { startRegistry } from "./registry";
import { type Download, officialPaths, serveSites } from "./sites";

export const PACKAGED_COREDNS = "v1.8.4";

/** What takes the place of the public registries and download sites in packages mode. */
export interface StandIn {
  /** Of the registry. The download sites have the next. */
  port: number;
  storage: string;
  /** Local files, under the names that `upstream.binaries` uses. */
  binaries: Record<string, string>;
  downloads: Download[];
}

async function tagsOf(version: string) {
  const kubeadm = join(await kubernetesPrograms(version), "kubeadm");
  const listing = await must([kubeadm, "config", "images", "list", "--kubernetes-version", version]);
  const tags = listedTags(listing);
  if (!tags) throw new Error(`kubeadm ${version} lists too few images:\n${listing}`);
  return tags;
}

/** `from` is the version of Kubernetes before an upgrade. That, or an override of etcd, may need one more etcd. */
async function ingredientsOf(
  { kubernetesVersion, ownCoredns, etcd: other }: Versions,
  from: string,
): Promise<Ingredients> {
  const numberIn = (tag: string) => tag.replace(/^v|-0$/g, "");
  const [debian, tags, earlier] = await together([debianPrograms(), tagsOf(kubernetesVersion), tagsOf(from)]);
  const between = etcdOnTheWay(numberIn(other ? tags.etcd : earlier.etcd), numberIn(other ?? tags.etcd));
  const etcd: Ingredients["etcd"] = [];
  for (const tag of [other ?? tags.etcd, ...(between ? [`${between}-0`] : [])])
    etcd.push([tag, await builtEtcd(numberIn(tag))]);
  return {
    debian,
    etcd,
    kubernetes: await kubernetesPrograms(kubernetesVersion),
    pause: [tags.pause, await builtPause()],
    coredns: ownCoredns
      ? [tags.coredns, await builtCoredns(numberIn(tags.coredns))]
      : [PACKAGED_COREDNS, await condaPrograms("coredns", numberIn(PACKAGED_COREDNS))],
  };
}

async function imageStorage(versions: Versions, from: string): Promise<string> {
  const { kubernetesVersion: version } = versions;
  const ingredients = await ingredientsOf(versions, from);
  // Where Kubernetes is built anyway, this adds little.
  const kubeRouter = isPackaged(version) ? undefined : await builtKubeRouter();
  // These files are the recipe: a change to one of them changes the images.
  const code = ["images.ts", "kube-router.ts", "publish.ts", "archive.ts"].map((file) =>
    readFileSync(join(__dirname, file), "utf8"),
  );
  return cached(`images-${version}`, { ingredients, kubeRouter, code }, async (folder) => {
    const images = await describeImages(version, ingredients);
    if (kubeRouter) images.push(await kubeRouterImage(ingredients.debian, kubeRouter));
    const config = { storage: { filesystem: { rootdirectory: folder } } };
    const registry = await startRegistry({ config, source: "packages" });
    try {
      // One at a time: images share layers, and the registry mishandles two uploads of one blob.
      for (const image of images) await publish(registry.url, image);
    } finally {
      await registry.stop();
    }
  });
}

export async function prepareStandIn(
  port: number,
  versions: Versions,
  from = versions.kubernetesVersion,
): Promise<StandIn> {
  const [storage, binaries, crictl] = await together([
    imageStorage(versions, from),
    upstreamBinaries(versions),
    crictlTarball(),
  ]);
  // crictl is not among `binaries`, which are also given to a release that does not know it.
  return { port, storage, binaries, downloads: officialPaths(versions, { ...binaries, crictl }) };
}

export async function serveStandIn({ port, storage, downloads }: StandIn) {
  const config = {
    http: { addr: `127.0.0.1:${port}` },
    storage: { filesystem: { rootdirectory: storage }, maintenance: { readonly: { enabled: true } } },
  };
  const registry = await startRegistry({ config, source: "packages" });
  const stopSites = await serveSites(port + 1, downloads);
  return { stop: () => registry.stop().finally(stopSites) };
}
