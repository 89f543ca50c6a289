import { fullName, type Script, sh } from "../../base";
import type { ImageListing, ImageStore } from "../driver";

function parseDocker(text: string): ImageListing {
  const images: ImageListing["images"] = new Map();
  for (const [, digest = "", repository, tag, exact] of text.matchAll(/^(sha256:\w+) (\S+) (\S+) (\S+)$/gm)) {
    for (const name of [`${repository}:${tag}`, `${repository}@${exact}`].map(fullName))
      if (name) images.set(name, { digest, pinned: false });
  }
  return { images: text.endsWith("end") ? images : undefined, imageIds: new Map() };
}

/** For the survey. A socket that systemd holds would start the service. */
export const dockerWithin = (seconds: number): Script =>
  sh`systemctl is-active --quiet docker.service && timeout ${seconds} docker`;

export const dockerImages: ImageStore = {
  list: sh`${dockerWithin(20)} images --no-trunc --digests --format '{{.ID}} {{.Repository}} {{.Tag}} {{.Digest}}' && echo end`,
  parse: parseDocker,
  knownBy: "id",
  removesById: true,
  redirects: false,
  keepsLogin: false,
  pullsAtOnce: 1,
  takesAlias: (alias) => !alias.includes("@"),
  tag: (image, name) => sh`docker tag ${image} ${name}`,
  // A Docker that stores its images in containerd knows one by its manifest, and would make up a new one without the layout.
  loader: { program: "docker", archive: "docker and oci", load: () => sh`docker load --quiet` },
  honoursPins: () => false,
};
