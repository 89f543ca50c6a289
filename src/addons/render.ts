import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import {
  decodeText,
  expandPath,
  Failure,
  fingerprint,
  isUrl,
  mapLeaves,
  pathExists,
  readText,
  sha256,
  stringsIn,
  UNKNOWN,
} from "../base";
import type { AddonSource } from "../spec/schema/addon";
import { apisDefinedBy, builtInApis, refuseRemovedApi } from "./apis";
import { type ChartOutput, renderChart } from "./chart";
import { type FoundImage, imagesIn, type Replacement } from "./found-images";
import { type GeneratedValue, generatedIn } from "./generated";
import { type AddonObject, isApplied, parseObjects, placeObjects } from "./objects";
import { runTool } from "./tools";

/** An add-on as its source has it, before the image policy. Nothing here needs a cluster. */
export interface Rendered {
  name: string;
  objects: AddonObject[];
  images: FoundImage[];
  replacements: Replacement[];
  /** About its `excludeImages`. */
  warnings: string[];
  /** Images that a lock of the first release lacks, since that release did not find them. */
  unlocked: FoundImage[];
  isPodNetwork: boolean;
  /** The APIs that it adds to the cluster. */
  apis: string[];
  /** Those of earlier add-ons, which it was rendered with. */
  earlierApis: string[];
  /** `source` changes with the chart and its values. */
  generated?: { source: string; values: GeneratedValue[] };
}

export interface RenderOptions {
  kubernetesVersion: string;
  /** The packaged chart, or the copy of a manifest that a bundle holds in place of the local files. */
  packed?: Buffer;
  earlierApis: string[];
  /** The environment for Helm. */
  env: NodeJS.ProcessEnv;
  /** The images of a lock from the first release. The add-on then stays as that release rendered it, so nothing restarts. */
  firstLock?: string[];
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

/** Marks as unknown each string that contains a value which the preview does not know yet. */
export function spreadUnknown(value: unknown): unknown {
  const forms = [UNKNOWN, btoa(UNKNOWN)];
  return mapLeaves(value, (leaf) =>
    typeof leaf === "string" && forms.some((each) => leaf.includes(each)) ? UNKNOWN : leaf,
  );
}

function objectsOf(source: AddonSource, texts: [string, string][], kubernetesVersion: string): AddonObject[] {
  const place = `the add-on ${source.name}`;
  const check = (object: AddonObject, at: string): void =>
    refuseRemovedApi(object, `${place}: ${at}`, kubernetesVersion);
  const parsed = texts.flatMap(([file, text]) =>
    parseObjects(text, source.chart ? `a document that ${file} renders` : file, check, !source.chart),
  );
  return placeObjects(spreadUnknown(parsed) as AddonObject[], source.namespace, place);
}

type Contents = Pick<Rendered, "objects" | "generated"> & Pick<ChartOutput, "charts">;

async function fromManifests(source: AddonSource, { packed, kubernetesVersion }: RenderOptions): Promise<Contents> {
  const location = locationOf(source);
  const texts: [string, string][] = packed ? [[location, decodeText(packed, location)]] : await manifestTexts(source);
  return { objects: objectsOf(source, texts, kubernetesVersion), charts: [] };
}

async function fromChart(source: AddonSource, packed: Buffer, options: RenderOptions): Promise<Contents> {
  const { kubernetesVersion, earlierApis, firstLock } = options;
  const render = (own: string[], env?: NodeJS.ProcessEnv): Promise<ChartOutput> => {
    const apis = firstLock ? undefined : [...builtInApis(kubernetesVersion), ...earlierApis, ...own];
    return renderChart(source, packed, { kubernetesVersion, apis, env });
  };
  const first = await render([]);
  // `helm install` applies the crds folder before it renders the templates.
  const definitions = first.texts.filter(([file]) => /^[^/]+(\/charts\/[^/]+)*\/crds\//.test(file));
  const own = apisDefinedBy(definitions.flatMap(([file, text]) => parseObjects(text, file)));
  // In another time zone, so that a printed time differs too.
  const [output, twin] = await Promise.all([
    own.length > 0 ? render(own) : first,
    render(own, { ...options.env, TZ: "Etc/GMT-13" }),
  ]);
  const { texts, charts } = output;
  const objects = objectsOf(source, texts, kubernetesVersion);
  if (texts.every(([, text], index) => text === twin.texts[index]?.[1])) return { objects, charts };
  const values = generatedIn(objects, objectsOf(source, twin.texts, kubernetesVersion), source.namespace);
  if (!values)
    throw new Failure(
      `the add-on ${source.name}: the chart ${source.chart} renders other objects each time`,
      "a template decides by chance whether to make an object",
      "set the value that it decides by",
    );
  const files = source.valuesFiles.map((file) => readText(file, "the values file"));
  const inputs = fingerprint([sha256(gunzipSync(packed)), files, source.values]);
  return { objects, charts, ...(values.length > 0 && { generated: { source: inputs, values } }) };
}

export async function renderAddon(source: AddonSource, options: RenderOptions): Promise<Rendered> {
  const { packed, earlierApis, firstLock } = options;
  const { objects, charts, generated } = await (source.chart && packed
    ? fromChart(source, packed, options)
    : fromManifests(source, options));
  const setsUpCni = ({ kind, spec }: AddonObject): boolean =>
    kind === "DaemonSet" && stringsIn(spec).includes("/etc/cni/net.d");
  const { images, replacements, warnings } = imagesIn(source, objects, charts);
  return {
    ...{ name: source.name, objects, generated, warnings, earlierApis, apis: apisDefinedBy(objects.filter(isApplied)) },
    isPodNetwork: source.podNetwork ?? objects.some(setsUpCni),
    images: firstLock ? images.filter(({ how }) => how !== "sure") : images,
    replacements: firstLock ? [] : replacements,
    unlocked: images.filter(({ image, how }) => how === "sure" && firstLock?.includes(image) === false),
  };
}
