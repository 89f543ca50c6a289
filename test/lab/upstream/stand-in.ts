import { readFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "../cache";
import { kubernetesPrograms } from "../programs";
import { condaPrograms } from "../sources/conda";
import { debianPrograms } from "../sources/debian";
import { together } from "../wait";
import { upstreamBinaries, type Versions } from "./binaries";
import { corednsVersion, describeImages } from "./images";
import { publish } from "./publish";
import { type Registry, startRegistry } from "./registry";

/** What takes the place of the public registries and download sites in packages mode. */
export interface StandIn {
  port: number;
  storage: string;
  binaries: Record<string, string>;
}

async function imageStorage(version: string): Promise<string> {
  const [debian, kubernetes, coredns] = await together([
    debianPrograms(),
    kubernetesPrograms(version),
    condaPrograms("coredns", corednsVersion),
  ]);
  const ingredients = { debian, kubernetes, coredns };
  // These files are the recipe: a change to one of them changes the images.
  const code = ["images.ts", "publish.ts", "archive.ts"].map((file) => readFileSync(join(__dirname, file), "utf8"));
  return cached(`images-${version}`, { ingredients, code }, async (folder) => {
    const images = await describeImages(version, ingredients);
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

export async function prepareStandIn(port: number, versions: Versions): Promise<StandIn> {
  const [storage, binaries] = await together([imageStorage(versions.kubernetesVersion), upstreamBinaries(versions)]);
  return { port, storage, binaries };
}

export function serveStandIn({ port, storage }: StandIn): Promise<Registry> {
  const config = {
    http: { addr: `127.0.0.1:${port}` },
    storage: { filesystem: { rootdirectory: storage }, maintenance: { readonly: { enabled: true } } },
  };
  return startRegistry({ config, source: "packages" });
}
