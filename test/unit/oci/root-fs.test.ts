import { expect, test } from "vitest";
import { RootFs } from "../../../src/oci/root-fs";
import { images } from "../../support/images";
import { fc } from "../../support/property";

test("a file is in an image when the last layer that speaks of it, or of a folder above it, adds it", async () => {
  const folders = ["", "a/", "a/b/", "c/"];
  const paths = folders.flatMap((folder) => [`${folder}x`, `${folder}y`]);
  const hides = Object.fromEntries([
    ...[...paths, "a", "a/b"].map((path) => [path.replace(/[^/]+$/, ".wh.$&"), `${path}/`]),
    ...folders.slice(1).map((folder) => [`${folder}.wh..wh..opq`, folder]),
  ]);
  const layer = fc.uniqueArray(fc.constantFrom(...paths, ...paths, ...Object.keys(hides)), { maxLength: 5 });
  await fc.assert(
    fc.asyncProperty(fc.array(layer, { minLength: 1, maxLength: 4 }), async (layers) => {
      const files = layers.map((names) => Object.fromEntries(names.map((name) => [name, { text: "" }])));
      const { document } = await images.manifest((await images.of(files, {})).digest);
      const fs = await RootFs.read(images, document.layers ?? [], "none");
      const isThere = (path: string) =>
        layers
          .findLast((names) => names.some((name) => name === path || `${path}/`.startsWith(hides[name])))
          ?.includes(path);
      expect(paths.filter((path) => fs.file(path))).toEqual(paths.filter(isThere));
    }),
  );
});
