import { hexOf, parseReference, repositoryOf } from "../base";
import type { Lock } from "../images/lock";

const hashes = (digest: string): object[] => [{ alg: "SHA-256", content: hexOf(digest) }];
const properties = (values: Record<string, string>): object[] =>
  Object.entries(values).map(([name, value]) => ({ name: `airlock:${name}`, value }));

function imageComponent({ source, role, sourceDigest, platforms }: Lock["images"][number]): object {
  const reference = parseReference(source);
  const [name, tag] = [repositoryOf(reference), reference.tag];
  const purl = (digest: string, more: Record<string, string> = {}): string =>
    `pkg:oci/${name.split("/").at(-1)}@${encodeURIComponent(digest)}?${new URLSearchParams({ ...more, repository_url: name, ...(tag && { tag }) })}`;
  return {
    ...{ type: "container", "bom-ref": source, name, version: tag ?? sourceDigest },
    ...{ purl: purl(sourceDigest), hashes: hashes(sourceDigest), properties: properties({ role }) },
    components: platforms.map(({ architecture, digest }) => ({
      ...{ type: "container", name: `${name} for linux/${architecture}` },
      ...{ purl: purl(digest, { arch: architecture }), hashes: hashes(digest) },
    })),
  };
}

/** A CycloneDX list of what a lock names. It has no time and no serial number, so the same lock gives the same text. */
export function renderInventory({ kubernetes, images, binaries, files }: Lock): string {
  const components = [
    ...images.map(imageComponent),
    ...binaries.flatMap(({ name: group, version, architecture, files: programs }) =>
      programs.map(({ name, digest }) => ({
        ...{ type: "application", "bom-ref": `${group}/${name}@${version}/${architecture}`, group, name, version },
        ...{ hashes: hashes(digest), properties: properties({ architecture }) },
      })),
    ),
    ...files.map(({ kind, name, url, digest }) => ({
      ...{ type: "file", "bom-ref": `${kind}/${name}`, name, hashes: hashes(digest), properties: properties({ kind }) },
      ...(url && { externalReferences: [{ type: "distribution", url }] }),
    })),
  ];
  const metadata = { component: { type: "platform", name: "Kubernetes", version: kubernetes.version } };
  return `${JSON.stringify({ bomFormat: "CycloneDX", specVersion: "1.5", version: 1, metadata, components }, null, 2)}\n`;
}
