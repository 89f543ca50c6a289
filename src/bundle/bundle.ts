import { expandPath, Failure, pathExists, requireFormat } from "../base";
import { parseLock, RELOCK } from "../images/lock";
import type { Manifest } from "../oci/content";
import { openFiles } from "../oci/files";
import { IMAGE_NAME, Layout } from "../oci/layout";
import type { SignedLock } from "./lock-file";

export const BUNDLE_FORMAT = 1;
/** On the layout's index. */
export const FORMAT_ANNOTATION = "io.airlock.bundle.format";
/** On a delta: the digest of the lock that its base has. */
export const BASE_ANNOTATION = "io.airlock.bundle.base";

/** The files beside the index. */
export const LOCK_FILE = "airlock.lock.json";
export const SIGNATURE_FILE = `${LOCK_FILE}.sig`;
export const INVENTORY_FILE = "inventory.cdx.json";
export const LAUNCHER_FILE = "run";
export const SIDE_FILES = [LOCK_FILE, SIGNATURE_FILE, INVENTORY_FILE, LAUNCHER_FILE];
export const partsListOf = (tar: string): string => `${tar}.parts.json`;

export const MAX_SIDE_BYTES = 16 * 2 ** 20;
const COPY_AGAIN = "copy the bundle again, or create it again with `airlock bundle create`";

/** A bundle of any kind: full, a delta, or one that is being made. */
export class Bundle extends Layout {
  declare root: Manifest;

  static override async open(path: string): Promise<Bundle> {
    const refuse = (reason: string, fix: string): Failure => new Failure(`cannot open the bundle ${path}`, reason, fix);
    if (!pathExists(path)) {
      if (!pathExists(partsListOf(path))) throw refuse("there is no such file or folder", RELOCK);
      throw refuse("it is still in parts", `run \`airlock bundle join ${partsListOf(path)}\``);
    }
    const bundle = new Bundle(path, await openFiles(expandPath(path)), COPY_AGAIN);
    const root = await bundle.index();
    const format = root?.document.annotations?.[FORMAT_ANNOTATION];
    if (!root && bundle.files.cut) throw refuse("it was cut short", COPY_AGAIN);
    if (!root || format === undefined) throw refuse("it is not an Airlock bundle", "name another path under `bundle`");
    requireFormat(`the bundle ${path}`, Number(format), BUNDLE_FORMAT);
    return Object.assign(bundle, { root });
  }

  get base(): string | undefined {
    return this.root.document.annotations?.[BASE_ANNOTATION];
  }

  /** Each image's digest, by its source. */
  get images(): Map<string, string> {
    const entries = this.root.document.manifests ?? [];
    return new Map(
      entries.flatMap(({ digest, annotations = {} }) =>
        annotations[IMAGE_NAME] ? [[annotations[IMAGE_NAME], digest]] : [],
      ),
    );
  }

  async sideFiles(): Promise<Record<string, Buffer>> {
    const found: Record<string, Buffer> = {};
    for (const name of SIDE_FILES) {
      const content = await this.read(name, MAX_SIDE_BYTES);
      if (content) found[name] = content;
    }
    return found;
  }

  async ownLock(): Promise<SignedLock> {
    const text = (await this.read(LOCK_FILE, MAX_SIDE_BYTES))?.toString();
    if (text === undefined)
      throw new Failure(`${this.path} has no ${LOCK_FILE}`, "it was never finished, or it is incomplete", COPY_AGAIN);
    const signature = (await this.read(SIGNATURE_FILE))?.toString();
    return { lock: parseLock(text, `in ${this.path}`), text, signature };
  }

  requireUncut(): this {
    if (this.files.cut) throw new Failure(`cannot open the bundle ${this.path}`, "it was cut short", COPY_AGAIN);
    return this;
  }
}

/** Opens a bundle to install from. */
export async function openBundle(path: string): Promise<Bundle> {
  const bundle = (await Bundle.open(path)).requireUncut();
  if (!bundle.base) return bundle;
  throw new Failure(
    `cannot use the bundle ${path}`,
    `it is a delta, which holds only what is new since the bundle with the lock ${bundle.base}`,
    `run \`airlock bundle merge BASE ${path}\`, and use BASE`,
  );
}
