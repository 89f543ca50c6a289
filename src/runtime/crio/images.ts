import { jsonIn, sh } from "../../base";
import type { ImageListing, ImageStore } from "../driver";

interface Stored {
  id: string;
  digest?: string;
  names?: string[];
  "big-data-digests"?: Record<string, string>;
}

function parseCrio(text: string): ImageListing {
  const listing: ImageListing = { imageIds: new Map() };
  const stored = jsonIn(text) as Stored[] | undefined;
  if (!stored) return listing;
  listing.images = new Map();
  for (const { id, digest, names = [], "big-data-digests": parts = {} } of stored) {
    const held = { digest: `sha256:${id}`, pinned: false };
    const digests = [digest ?? [], Object.values(parts)].flat();
    for (const each of digests) listing.imageIds.set(each, held.digest);
    const exact = names.flatMap((name) => digests.map((each) => `${name.replace(/(:[^/@]*)?(@.*)?$/, "")}@${each}`));
    for (const name of [...names, ...exact]) listing.images.set(name, held);
  }
  return listing;
}

export const crioImages: ImageStore = {
  // It has no command for this, so its storage's own index is read.
  list: sh`info=$(timeout 20 crio status info) && root=$(printf '%s\n' "$info" | sed -n 's/^storage graph root: //p') && driver=$(printf '%s\n' "$info" | sed -n 's/^storage driver: //p') &&
{ cat "$root/\${driver:-overlay}-images/images.json" || echo '[]'; }`,
  parse: parseCrio,
  knownBy: "id",
  redirects: true,
  keepsLogin: true,
  pullsAtOnce: 1,
  takesAlias: (_alias, isRedirected) => isRedirected,
  // CRI-O can only pull, and podman shares its storage.
  loader: { program: "podman", tools: ["podman"], archive: "docker", load: () => sh`podman load --quiet` },
  pins: "config",
  honoursPins: () => true,
};
