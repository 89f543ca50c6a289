import { withAddonImages } from "../addons/carried";
import { Failure, failIfAny, formatBytes, groupBy, readCa } from "../base";
import { readAddons } from "../bundle/addons";
import { openBundle } from "../bundle/bundle";
import { lockedPlan, readLock } from "../bundle/lock-file";
import { checkAtMirror, fillMirror } from "../bundle/mirror-fill";
import {
  isInMirror,
  type MirrorImage,
  mirrorImagesOf,
  refuseUnlessInMirror,
  surveyMirror,
} from "../bundle/mirror-survey";
import { requireLockedSignatures } from "../bundle/publishers";
import type { Registry } from "../oci/registry/client";
import { BlobChecker } from "../oci/registry/damage";
import { dockerLogin } from "../oci/registry/docker-login";
import { optionsIn } from "../run/environment";
import { type MirrorLogins, puller, pusher } from "../run/mirror-access";
import { loadClusterFile } from "../spec/file/cluster-file";
import type { LocatedSpec } from "../spec/schema/cluster";
import type { Connection } from "../ssh/connection";
import { hostOf } from "../ssh/host";
import { loadWithLogins } from "./logins";
import { print, progress, table } from "./terminal";

interface Site {
  spec: LocatedSpec;
  url: string;
  images: MirrorImage[];
}

interface Flags {
  overwrite?: boolean;
  hashBlobs?: boolean;
}

const checkerFor = ({ hashBlobs = optionsIn(process.env).hashesBlobs }: Flags): BlobChecker =>
  new BlobChecker(hashBlobs, progress("hashing"));

async function siteOf(file: string, spec: LocatedSpec = loadWithLogins(file)): Promise<Site> {
  const url = spec.mirror?.url;
  if (!url)
    throw new Failure(
      `${file} has no mirror.url`,
      "this command works only with an existing registry",
      "run pulumi up, which fills Airlock's own mirror; airlock drift checks it, and takes --hash-blobs too",
    );
  const addons = await readAddons(spec.addons, spec);
  const plan = lockedPlan(spec, withAddonImages(spec.images, addons));
  if (spec.signatures) requireLockedSignatures(spec.signatures, readLock(spec.lock), spec.lock);
  return { spec, url, images: mirrorImagesOf(plan) };
}

/** Such as "8 images", or with `some` "2 of 8 images and 1 of 3 attachments". */
function counted(all: MirrorImage[], some?: MirrorImage[]): string {
  const kindOf = ({ attachment }: MirrorImage): string => (attachment ? "attachments" : "images");
  const part = (kind: string): string => (some ? `${some.filter((each) => kindOf(each) === kind).length} of ` : "");
  return [...groupBy(all, kindOf)].map(([kind, { length }]) => `${part(kind)}${length} ${kind}`).join(" and ");
}

export async function withClient(
  { spec, url }: Pick<Site, "spec" | "url">,
  make: typeof puller,
  work: (client: Registry) => Promise<void>,
): Promise<void> {
  const { caFile, ca = caFile && readCa(caFile), pushUrl = url, pull, push, proxy, via } = spec.mirror ?? {};
  const host = via && hostOf("mirror.via", via.address, spec.ssh, via.ssh);
  // Loaded here, since most mirrors are reached with no SSH.
  const connection = host && new (require("../ssh/connection") as typeof import("../ssh/connection")).Connection(host);
  const login = pull === "docker" ? await dockerLogin(url) : pull;
  const access: MirrorLogins = { url, pushUrl, ca, pull: login, push, proxy, via: host };
  try {
    await work(make(access, () => connection as Connection));
  } finally {
    await connection?.close();
  }
}

/** For the team that fills the mirror. */
export async function request(file: string, { format }: { format: string }): Promise<void> {
  const { images } = await siteOf(file, loadClusterFile(file));
  const rows = images.map(({ source, target, sourceDigest: digest, platforms }) => ({
    source,
    target,
    digest,
    platforms,
  }));
  const cells = [["source", "target", "digest"], ...rows.map(({ source, target, digest }) => [source, target, digest])];
  // No name or digest can hold a comma or a quote, or start a formula.
  print(format === "json" ? JSON.stringify(rows, null, 2) : format === "csv" ? cells.join("\n") : table(cells));
}

export async function verify(file: string, flags: Flags): Promise<void> {
  const site = await siteOf(file);
  await withClient(site, puller, async (client) => {
    const held = await surveyMirror(client, site.images, true, checkerFor(flags));
    failIfAny(site.images.flatMap((image) => refuseUnlessInMirror(image, site.images, held)));
    await checkAtMirror(client, site.images);
  });
  print(`${site.url} has all ${counted(site.images)}.`);
}

export async function push(file: string, flags: Flags): Promise<void> {
  const site = await siteOf(file);
  const { spec, images } = site;
  if (spec.mirror?.readOnly)
    throw new Failure(`${file} says that the mirror is read-only`, undefined, "remove mirror.readOnly");
  const meter = progress("pushing");
  await withClient(site, pusher, async (client) => {
    const checker = checkerFor(flags);
    const held = await surveyMirror(client, images, false, checker);
    const missing = images.filter((image) => !isInMirror(image, held));
    const taken =
      flags.overwrite || spec.images.overwrite ? [] : missing.filter(({ target }) => held.get(target)?.foreign);
    failIfAny(
      taken.flatMap((image) => refuseUnlessInMirror(image, images, held, "delete that tag, or add --overwrite")),
    );
    if (missing.length > 0) {
      const source = await openBundle(spec.bundle);
      const blobRepair = { source, writer: client, reader: client, meter, mended: print };
      await fillMirror(source, missing, { held, checker, blobRepair, publicKeyFile: spec.publicKeyFile });
    }
    print(`Pushed ${counted(images, missing)} to ${site.url}, and sent ${formatBytes(meter.done)}.`);
  });
}
