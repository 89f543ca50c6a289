import { createHash } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { tarStream } from "../../src/oci/archive";
import { OCI_INDEX, OCI_MANIFEST } from "../../src/oci/content";
import { LAYOUT_MARKER, REF_NAME } from "../../src/oci/layout";
import { CORE_ROLES, PACKAGES } from "../../src/spec/names";
import { archive } from "../lab/upstream/archive";
import { addBlob, MIB, noise } from "../support/blobs";
import { program } from "../support/images";

/** A gzipped layer that holds the program `name` and `size` bytes that do not compress. */
async function addLayer(layout: string, name: string, size: number) {
  const plain = createHash("sha256");
  const tar = tarStream(async (add) => {
    await add({ name: `usr/local/bin/${name}`, mode: 0o755 }, program(name));
    await add({ name: "data", size }, Readable.from(noise(size)));
  });
  const zipped = tar.on("data", (chunk) => plain.update(chunk)).pipe(createGzip({ level: 0, chunkSize: MIB }));
  const layer = await addBlob(layout, "application/vnd.oci.image.layer.v1.tar+gzip", zipped);
  return { layer, id: `sha256:${plain.digest("hex")}` };
}

/**
 * Writes the sources of a bundle into `folder`, and gives its spec. There is an image for each of `sizes`, the core
 * ones first. Each has a layer of that size, on a base of 4 MiB that all share.
 */
export async function writeCargo(folder: string, sizes: number[]) {
  const layout = join(folder, "source");
  const json = (type: string, value: object) => addBlob(layout, type, [Buffer.from(JSON.stringify(value))]);
  const base = await addLayer(layout, "sh", 4 * MIB);
  const names = sizes.map((_, index) => CORE_ROLES[index] ?? `app${index}`);
  const sources = names.map((name) => `bench.test/site/${name}:1`);
  const manifests: object[] = [];
  for (const [index, name] of names.entries()) {
    const own = await addLayer(layout, name, sizes[index] ?? 0);
    const rootfs = { type: "layers", diff_ids: [base.id, own.id] };
    const settings = { os: "linux", architecture: "amd64", config: { Cmd: [name] }, rootfs };
    const config = await json("application/vnd.oci.image.config.v1+json", settings);
    const manifest = { schemaVersion: 2, mediaType: OCI_MANIFEST, config, layers: [base.layer, own.layer] };
    manifests.push({ ...(await json(OCI_MANIFEST, manifest)), annotations: { [REF_NAME]: sources[index] } });
  }
  await writeFile(join(layout, "index.json"), JSON.stringify({ schemaVersion: 2, mediaType: OCI_INDEX, manifests }));
  await writeFile(join(layout, LAYOUT_MARKER.name), LAYOUT_MARKER.text);

  const inArchives = [
    "containerd",
    "containerd-shim-runc-v2",
    "ctr",
    "bridge",
    "host-local",
    "loopback",
    "portmap",
    "crictl",
  ];
  const packed = await archive(Object.fromEntries(inArchives.map((name) => [name, { program: program(name) }])));
  await writeFile(join(folder, "programs.tgz"), packed.bytes);
  await writeFile(join(folder, "program"), program("any"));
  const binaries = PACKAGES.map((name) => [name, /containerd|cni|crictl/.test(name) ? "programs.tgz" : "program"]);
  const spec = {
    name: "bench",
    kubernetesVersion: "1.34.3",
    controlPlanes: [{ name: "cp1", address: "192.0.2.11" }],
    upstream: { archives: ["source"], binaries: Object.fromEntries(binaries) },
    images: {
      repository: "bench.test/site",
      overrides: Object.fromEntries(CORE_ROLES.map((role) => [role, { tag: "1" }])),
      extra: sources.slice(CORE_ROLES.length),
    },
  };
  return { spec, sources };
}
