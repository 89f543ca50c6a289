import { readdirSync, statSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import {
  decodeText,
  expandPath,
  Failure,
  formatReference,
  inScratchFolder,
  isUnknown,
  isUrl,
  mapLeaves,
  pathExists,
  readText,
  stringsIn,
  UNKNOWN,
} from "../base";
import type { AddonSource } from "../spec/schema/addon";
import type { ImagePolicy } from "../spec/schema/cluster";
import { mapImages } from "./image-places";
import { type AddonObject, nameOf, parseObjects, placeObjects } from "./objects";
import { referenceIn } from "./policy";
import { isApplied } from "./stages";
import { runTool } from "./tools";

/** An add-on as its source has it, before the image policy. Nothing here needs a cluster. */
export interface Rendered {
  name: string;
  objects: AddonObject[];
  /** By full name. */
  images: string[];
  isPodNetwork: boolean;
}

export const locationOf = ({ manifest, kustomize, chart }: AddonSource): string => manifest ?? kustomize ?? chart ?? "";

export function isLocal(source: AddonSource): boolean {
  return !isUrl(locationOf(source)) && pathExists(locationOf(source));
}

/** The files of a local manifest or kustomization, by name. */
export async function manifestTexts(source: AddonSource): Promise<[string, string][]> {
  const location = locationOf(source);
  const path = expandPath(location);
  if (source.kustomize) {
    const commands = [
      ["kustomize", "build", path],
      ["kubectl", "kustomize", path],
    ];
    return [[location, await runTool(commands, `the add-on ${source.name}: cannot build ${location}`)]];
  }
  const names = statSync(path).isDirectory() ? readdirSync(path).filter((name) => /\.(ya?ml|json)$/i.test(name)) : [""];
  return names.sort().map((name) => [join(location, name), readText(join(path, name), "the manifest")]);
}

/** Values go in on standard input, since they may hold secrets. */
function template(source: AddonSource, chart: string, kubernetesVersion: string): Promise<string> {
  const command = [
    ...["helm", "template", source.name, chart, "--include-crds", "--skip-tests"],
    ...[`--namespace=${source.namespace}`, `--kube-version=${kubernetesVersion}`],
    ...source.apiVersions.map((version) => `--api-versions=${version}`),
    ...[...source.valuesFiles.map(expandPath), "-"].map(
      (file) => `--values=${JSON.stringify(file).replaceAll("\\\\", "\\")}`,
    ),
  ];
  const what = `the add-on ${source.name}: cannot render the chart ${source.chart}`;
  return runTool([command], what, { input: JSON.stringify(source.values) });
}

async function textsOf(source: AddonSource, kubernetesVersion: string, packed?: Buffer): Promise<[string, string][]> {
  const location = locationOf(source);
  if (!source.chart) return packed ? [[location, decodeText(packed, location)]] : manifestTexts(source);
  const text = await (packed
    ? inScratchFolder(async (folder) => {
        await writeFile(join(folder, "chart.tgz"), packed);
        return template(source, join(folder, "chart.tgz"), kubernetesVersion);
      })
    : template(source, expandPath(location), kubernetesVersion));
  return [[`what ${location} renders`, text]];
}

/** Marks as unknown each string that contains a value which the preview does not know yet. */
export function spreadUnknown(value: unknown): unknown {
  const forms = [UNKNOWN, btoa(UNKNOWN)];
  return mapLeaves(value, (leaf) =>
    typeof leaf === "string" && forms.some((each) => leaf.includes(each)) ? UNKNOWN : leaf,
  );
}

function imagesIn({ name, imagesAt }: AddonSource, objects: AddonObject[]): string[] {
  const images = new Set<string>();
  const idle = new Set(imagesAt);
  for (const object of objects.filter(isApplied)) {
    mapImages(object, imagesAt, (image, pointer) => {
      if (pointer) idle.delete(pointer);
      if (!isUnknown(image)) images.add(formatReference(referenceIn(image, `the add-on ${name}: ${nameOf(object)}`)));
      return { image };
    });
  }
  const [stray] = idle;
  if (!stray) return [...images].sort();
  const what = `the add-on ${name}: imagesAt[${imagesAt.indexOf(stray)}] points at no image`;
  throw new Failure(what, `nothing in it has ${JSON.stringify(stray)}`, "correct it, or take it out");
}

/** `packed` is the copy that a bundle holds, in place of the local files. */
export async function renderAddon(source: AddonSource, kubernetesVersion: string, packed?: Buffer): Promise<Rendered> {
  const texts = await textsOf(source, kubernetesVersion, packed);
  const parsed = spreadUnknown(texts.flatMap(([place, text]) => parseObjects(text, place))) as AddonObject[];
  const objects = placeObjects(parsed, source.namespace, `the add-on ${source.name}`);
  const setsUpCni = ({ kind, spec }: AddonObject): boolean =>
    kind === "DaemonSet" && stringsIn(spec).includes("/etc/cni/net.d");
  const isPodNetwork = source.podNetwork ?? objects.some(setsUpCni);
  return { name: source.name, objects, images: imagesIn(source, objects), isPodNetwork };
}

/** The policy with the add-ons' images among its extras. What the user has said of an image stays. */
export function withAddonImages(policy: ImagePolicy, addons: Rendered[]): ImagePolicy {
  const sourceOf = (image: string): string => formatReference(referenceIn(image, "images"));
  const stated = new Map(
    policy.extra
      .map((each) => (typeof each === "string" ? { image: each } : each))
      .map((each) => [sourceOf(each.image), each]),
  );
  const built = policy.fromDocker.map(({ image }) => sourceOf(image));
  const isCarried = (image: string): boolean =>
    !built.includes(image) && !policy.passThrough.includes(image.split("/")[0] ?? "");
  const found = addons.flatMap(({ name, images, isPodNetwork }) =>
    images.filter(isCarried).map((image) => ({ image, ...stated.get(image), addon: name, boot: isPodNetwork })),
  );
  return { ...policy, extra: [...policy.extra, ...found] };
}
