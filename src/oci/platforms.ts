import { Failure, isTree, jsonIn, type Tree } from "../base";
import { type Descriptor, MAX_INDEX_DEPTH, type Manifest, manifestOf, readSmall, type Source } from "./content";
import { retrying } from "./registry/retry";

/** The variants that every processor of an architecture runs. */
const BASELINES = [undefined, "", "v1", "v8"];

export async function configOf(source: Source, { document, descriptor }: Manifest): Promise<Tree> {
  const what = `the config of ${descriptor.digest}`;
  const bytes = await retrying(async () => readSmall(await source.open(document.config?.digest ?? ""), what));
  const config = jsonIn(bytes.toString());
  if (isTree(config)) return config;
  throw new Failure(
    `cannot read ${what}`,
    "it is not a JSON object",
    "name an image, and not another kind of artifact",
  );
}

export interface Choice {
  manifest: Manifest;
  /** The child of the root through which it was reached. */
  via?: string;
}

/** The manifest that a node of this architecture runs. `offered` collects every platform that was passed over. */
export async function choosePlatform(
  source: Source,
  root: Manifest,
  architecture: string,
  offered: Set<string>,
  depth: number = 0,
): Promise<Choice | undefined> {
  const fits = ({ os, architecture: built }: Tree): boolean => {
    if (os !== "unknown") offered.add(`${os}/${built}`);
    return os === "linux" && built === architecture;
  };
  if (root.document.config) return fits(await configOf(source, root)) ? { manifest: root } : undefined;
  const rank = ({ platform }: Descriptor): number => Number(!BASELINES.includes(platform?.variant));
  const children = (root.document.manifests ?? []).filter(({ platform }) => !platform || fits(platform));
  for (const { digest } of depth < MAX_INDEX_DEPTH ? children.sort((a, b) => rank(a) - rank(b)) : []) {
    const found = await choosePlatform(source, await source.manifest(digest), architecture, offered, depth + 1);
    if (found) return { manifest: found.manifest, via: digest };
  }
  return undefined;
}

/** An index with only the chosen children, for readers that refuse one whose children are missing. */
export function cutDown(root: Manifest, choices: Choice[]): Manifest {
  // From the bytes, since the parsed document has its keys in another order.
  const original = JSON.parse(root.bytes.toString()) as { manifests?: Descriptor[] };
  const kept = original.manifests?.filter(({ digest }) => choices.some(({ via }) => via === digest));
  return kept?.length === original.manifests?.length ? root : manifestOf({ ...original, manifests: kept });
}
