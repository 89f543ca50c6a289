import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import pLimit from "p-limit";
import { findPackage, formatLock } from "../images/lock";
import { architecturesOf, clusterPackages, describePackage } from "../images/packages";
import { planImages } from "../images/plan";
import { Http } from "../oci/http";
import { Registry, type Repository } from "../oci/registry";
import type { LocatedSpec } from "../spec/cluster-file";
import { Failure, messageOf } from "../spec/failure";
import { expandPath } from "../spec/paths";
import { parseReference } from "../spec/reference";
import { readLock } from "./bundle";
import { gatherImage } from "./gather-image";
import { gatherPackage } from "./gather-package";
import { Store, writeWhole } from "./store";

const AT_ONCE = 4;

export interface BundleOptions {
  /** Resolves every name anew, in place of following the lock. */
  update: boolean;
  progress: (line: string) => void;
}

function upstreamOf(source: string, registries: Record<string, string>): Repository {
  const { host, path } = parseReference(source);
  const official = `https://${host === "docker.io" ? "registry-1.docker.io" : host}`;
  const { origin, pathname } = new URL(new Map(Object.entries(registries)).get(host) ?? official);
  return new Registry(origin, { proxy: true }).repository([...pathname.split("/").filter(Boolean), path].join("/"));
}

/** Gathers all that a cluster needs into its bundle, and writes its lock. Gives the bundle's size in bytes. */
export async function createBundle(spec: LocatedSpec, { update, progress }: BundleOptions): Promise<number> {
  const lockFile = expandPath(spec.lock);
  // Read even for an update, so that a file which is not ours to replace is refused.
  const existing = existsSync(lockFile) ? readLock(spec.lock) : undefined;
  const lock = update ? undefined : existing;
  const plan = planImages(spec.kubernetesVersion, spec.images);
  const store = await Store.open(spec.bundle);
  const http = new Http({ proxy: true });
  const limit = pLimit(AT_ONCE);
  const failures: string[] = [];
  // One failure stops nothing else, so that a single run lists all that is wrong and keeps the rest.
  const attempt = <T>(name: string, gather: () => Promise<T>): Promise<T[]> =>
    limit(gather).then(
      (result) => {
        progress(name);
        return [result];
      },
      (error: unknown) => {
        failures.push(`${name}: ${messageOf(error)}`);
        return [];
      },
    );

  const gatheringImages = plan.map(({ source }) => {
    const locked = lock?.images.find((image) => image.source === source);
    return attempt(source, () =>
      gatherImage(store, upstreamOf(source, spec.upstream.registries), source, architecturesOf(spec), locked),
    );
  });
  const gatheringPackages = clusterPackages(spec).map((wanted) =>
    attempt(describePackage(wanted), () =>
      gatherPackage(store, http, wanted, spec.upstream.binaries[wanted.name], findPackage(lock, wanted)),
    ),
  );
  const images = (await Promise.all(gatheringImages)).flat();
  const packages = (await Promise.all(gatheringPackages)).flat();
  if (failures.length > 0)
    throw new Failure(`the bundle is incomplete, and the lock is unchanged:\n${failures.sort().join("\n")}`);

  const size = await store.finish([...images, ...packages].map(({ entry }) => entry));
  await mkdir(dirname(lockFile), { recursive: true });
  await writeWhole(
    lockFile,
    formatLock({ images: images.map(({ locked }) => locked), binaries: packages.map(({ locked }) => locked) }),
  );
  return size;
}
