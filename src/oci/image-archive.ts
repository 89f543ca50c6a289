import { createWriteStream, existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import {
  codeOf,
  expandPath,
  Failure,
  formatReference,
  jsonIn,
  messageOf,
  orUndefined,
  parseReference,
  type Reference,
} from "../base";
import { type Attachment, subjectOf, TAGGED_KINDS, tagOf } from "./attachments";
import { compressionOf, decompressed } from "./compression";
import { type Descriptor, type Manifest, manifestOf, measure, OCI_MANIFEST, type Source } from "./content";
import { bytesOf, type Extent, openFiles } from "./files";
import { IMAGE_NAME, Layout, REF_NAME } from "./layout";

const FIX = "save the image again";
const savedSchema = z.array(
  z.looseObject({ Config: z.string(), RepoTags: z.array(z.string()).nullish(), Layers: z.array(z.string()).nullish() }),
);

interface Entry {
  /** Full names, or bare tags. */
  names: string[];
  load(): Promise<Manifest>;
}

interface Listed {
  digest: string;
  tag?: string;
  /** Its subject. */
  about: unknown;
}

const startOf = (extent: Extent): Promise<Buffer> => buffer(bytesOf({ ...extent, size: Math.min(4, extent.size) }));

function isNamed(name: string, wanted: Reference): boolean {
  const plain = (reference: Reference): string => formatReference({ ...reference, digest: undefined });
  return /[:/]/.test(name) && orUndefined(() => plain(parseReference(name))) === plain(wanted);
}

/** An OCI layout or archive, or a `docker save` archive of any Docker version, plain or compressed. */
export class ImageArchive implements Source {
  private entries: Entry[] = [];
  private listed?: Promise<Listed[]>;
  /** The old Docker format has no manifest, so one is made, and its files are found by their digests here. */
  private readonly made = new Map<string, Manifest>();
  private readonly extents = new Map<string, Extent>();

  private constructor(private readonly layout: Layout) {}

  /** A compressed archive cannot be read out of order, so it is first expanded into the file `scratch`. */
  static async open(path: string, scratch: string): Promise<ImageArchive> {
    const refuse = (reason: string, fix: string = FIX): Failure => new Failure(`cannot read ${path}`, reason, fix);
    let file = expandPath(path);
    if (!existsSync(file)) throw refuse("there is no such file or folder", "correct its path");
    const found = await stat(file);
    const whole = { file, start: 0, size: found.size };
    if (found.isFile() && compressionOf(await startOf(whole))) {
      await pipeline(decompressed(bytesOf(whole)), createWriteStream(scratch)).catch((error: unknown) => {
        throw codeOf(error) === "ENOSPC" ? error : refuse(`it does not decompress: ${messageOf(error)}`);
      });
      file = scratch;
    }
    const layout = new Layout(path, await openFiles(file), FIX);
    if (layout.files.cut) throw refuse("it was cut short", "copy it again");
    const archive = new ImageArchive(layout);
    const entries = (await archive.ociEntries()) ?? (await archive.dockerEntries());
    if (!entries) throw refuse("it has neither index.json nor manifest.json", "use `docker save`, not `docker export`");
    archive.entries = entries;
    return archive;
  }

  /** With `stated`, the user has said that the image is here, so a bare tag or a lone image will do. */
  async find(wanted: Reference, stated: boolean): Promise<Manifest | undefined> {
    const { entries } = this;
    const refuse = (reason: string, fix: string): Failure =>
      new Failure(`${this.layout.path} does not contain ${formatReference(wanted)}`, reason, fix);
    const named = entries.find(({ names }) => names.some((name) => isNamed(name, wanted)));
    if (wanted.digest) {
      if ((await this.layout.sizeOf(wanted.digest)) !== undefined) return this.manifest(wanted.digest);
      if (!stated) return undefined;
      const lost = "`docker save` drops a registry's digest, unless Docker uses containerd's image store";
      throw refuse(
        `it has no manifest with that digest; ${lost}`,
        "use `skopeo copy --all`, or name the image by its tag",
      );
    }
    const only = (some: Entry[]): Entry | undefined => (some.length === 1 && stated ? some[0] : undefined);
    // An entry with a full name that did not match above is some other image, even if it is the only one.
    const nameless = entries.filter(({ names }) => !names.some((name) => /[:/]/.test(name)));
    const entry =
      named ??
      only(nameless.filter(({ names }) => names.includes(wanted.tag ?? ""))) ??
      (entries.length === 1 ? only(nameless) : undefined);
    if (entry || !stated) return entry?.load();
    const names = [...new Set(entries.flatMap((each) => each.names))].slice(0, 20);
    throw refuse(
      `it holds ${names.join(", ") || "no named image"}`,
      "correct the image's name, or save it under that one",
    );
  }

  /** The referrers that its index lists, and its entries with one of cosign's tags. */
  async attachedTo(subject: string): Promise<Attachment[]> {
    this.listed ??= this.readListed();
    return (await this.listed).flatMap(({ digest, tag, about }): Attachment[] => {
      const kind = TAGGED_KINDS.find((each) => tag === tagOf({ kind: each, subject }));
      if (kind) return [{ kind, subject, digest }];
      return about === subject ? [{ kind: "referrer", subject, digest }] : [];
    });
  }

  async manifest(digest: string): Promise<Manifest> {
    return this.made.get(digest) ?? this.layout.manifest(digest);
  }

  async open(digest: string): Promise<Readable> {
    const extent = this.extents.get(digest);
    return extent ? Readable.from(bytesOf(extent), { highWaterMark: 1 }) : this.layout.open(digest);
  }

  private async readListed(): Promise<Listed[]> {
    const listed: Listed[] = [];
    for (const { digest, annotations = {} } of (await this.layout.index())?.document.manifests ?? []) {
      // The name is a bare tag, or a full name.
      const tag = annotations[REF_NAME]?.split("@")[0]?.split(":").at(-1);
      listed.push({ digest, tag, about: subjectOf(await this.layout.manifest(digest)) });
    }
    return listed;
  }

  private async ociEntries(): Promise<Entry[] | undefined> {
    return (await this.layout.index())?.document.manifests?.map(({ digest, annotations = {} }) => ({
      names: [annotations[IMAGE_NAME], annotations[REF_NAME]].filter((name) => name !== undefined),
      load: () => this.layout.manifest(digest),
    }));
  }

  private async dockerEntries(): Promise<Entry[] | undefined> {
    const text = (await this.layout.read("manifest.json"))?.toString();
    if (text === undefined) return undefined;
    const saved = savedSchema.safeParse(jsonIn(text)).data;
    if (!saved)
      throw new Failure(`cannot read ${this.layout.path}`, "its manifest.json is not one that Docker writes", FIX);
    return saved.map(({ Config, RepoTags, Layers }) => ({
      names: RepoTags ?? [],
      load: () => this.assemble(Config, Layers ?? []),
    }));
  }

  private async assemble(configFile: string, layerFiles: string[]): Promise<Manifest> {
    const describe = async (name: string, mediaType: string): Promise<Descriptor> => {
      const extent = await this.layout.files.locate(name);
      if (!extent) throw new Failure(`${this.layout.path} lacks ${name}`, "manifest.json names no file inside it", FIX);
      const blob = await measure(bytesOf(extent));
      this.extents.set(blob.digest, extent);
      const compression = compressionOf(await startOf(extent));
      return { mediaType: compression ? `${mediaType}+${compression}` : mediaType, ...blob };
    };
    const config = await describe(configFile, "application/vnd.oci.image.config.v1+json");
    const layers: Descriptor[] = [];
    for (const name of layerFiles) layers.push(await describe(name, "application/vnd.oci.image.layer.v1.tar"));
    // Nothing else in this format would show a layer that was damaged on its way.
    const settings = (await this.layout.read(configFile))?.toString() ?? "";
    const damaged = layers.findIndex(({ mediaType, digest }) => !mediaType.includes("+") && !settings.includes(digest));
    if (damaged >= 0)
      throw new Failure(`${this.layout.path} is damaged`, `${layerFiles[damaged]} is not a layer of its image`, FIX);
    const manifest = manifestOf({ schemaVersion: 2, mediaType: OCI_MANIFEST, config, layers });
    this.made.set(manifest.descriptor.digest, manifest);
    return manifest;
  }
}
