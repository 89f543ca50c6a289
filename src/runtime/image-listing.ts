import { fullName } from "../base/image-reference";
import { type Script, sh } from "../base/shell";
import type { RuntimeKind } from "../spec/schema/cluster";
import { ASK_API, FROM_API, imagesInReply, type ListedImage } from "./containerd/image-list";
import { RUNTIMES } from "./drivers";

// How each runtime tells which images it holds. None of these writes anything.

export const PIN_LABEL = "io.cri-containerd.pinned=pinned";

/** By name. `digest` is that of the manifest under containerd, and the image's id under the others. */
export type HeldImages = Map<string, { digest: string; pinned: boolean }>;

export interface ImageListing {
  images?: HeldImages;
  /** The id behind each manifest's digest, where the runtime may have made a manifest of its own. */
  imageIds: Map<string, string>;
}

export interface Lister {
  list: Script;
  /** Succeeds if the runtime answers. */
  ping: Script;
  parse(text: string): ImageListing;
}

const ctr = (seconds: number): Script =>
  sh`[ -S ${RUNTIMES.containerd.socket} ] && timeout ${seconds} ctr --connect-timeout 2s -n k8s.io`;
// A socket that systemd holds would start the service.
const docker = (seconds: number): Script => sh`systemctl is-active --quiet docker.service && timeout ${seconds} docker`;

function imagesInTable(text: string): ListedImage[] | undefined {
  const [head, ...rows] = text.split("\n");
  if (!head?.startsWith("REF")) return undefined;
  return rows.map((row) => {
    const [name = "", , digest = "", ...rest] = row.trim().split(/\s+/);
    return { name, digest, labels: rest.join().split(",") };
  });
}

function parseContainerd(text: string): ImageListing {
  const listed = text.startsWith(FROM_API) ? imagesInReply(text.slice(FROM_API.length)) : imagesInTable(text);
  const images =
    listed && new Map(listed.map(({ name, digest, labels }) => [name, { digest, pinned: labels.includes(PIN_LABEL) }]));
  return { images, imageIds: new Map() };
}

interface Stored {
  id: string;
  digest?: string;
  names?: string[];
  "big-data-digests"?: Record<string, string>;
}

function parseCrio(text: string): ImageListing {
  const listing: ImageListing = { imageIds: new Map() };
  let stored: Stored[];
  try {
    stored = JSON.parse(text);
  } catch {
    return listing;
  }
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

function parseDocker(text: string): ImageListing {
  const images = [...text.matchAll(/^(sha256:\w+) (\S+) (\S+) (\S+)$/gm)].flatMap(
    ([, digest = "", repository, tag, exact]) =>
      [`${repository}:${tag}`, `${repository}@${exact}`].flatMap(
        (name): [string, { digest: string; pinned: boolean }][] => {
          const full = fullName(name);
          return full ? [[full, { digest, pinned: false }]] : [];
        },
      ),
  );
  return { images: text.endsWith("end") ? new Map(images) : undefined, imageIds: new Map() };
}

export const LISTERS: Record<RuntimeKind, Lister> = {
  containerd: {
    list: sh`{ ${ASK_API}; } || { ${ctr(20)} images list; }`,
    ping: sh`${ctr(5)} version`,
    parse: parseContainerd,
  },
  "cri-o": {
    // It has no command for this, so its storage's own index is read.
    list: sh`info=$(timeout 20 crio status info) &&
  root=$(printf '%s\n' "$info" | sed -n 's/^storage graph root: //p') && driver=$(printf '%s\n' "$info" | sed -n 's/^storage driver: //p') &&
  { cat "$root/\${driver:-overlay}-images/images.json" || echo '[]'; }`,
    ping: sh`timeout 5 crio status info`,
    parse: parseCrio,
  },
  docker: {
    list: sh`${docker(20)} images --no-trunc --digests --format '{{.ID}} {{.Repository}} {{.Tag}} {{.Digest}}' && echo end`,
    ping: sh`${docker(5)} version`,
    parse: parseDocker,
  },
};
