import { posix } from "node:path";
import { matchesPattern, valueAt } from "../../base";
import { CODECS } from "../../files/formats";
import { type FoundFiles, parsed } from "../../files/found";
import type { TextFile } from "../../files/managed";

/** containerd 2 reads the names of version 2 too. */
export function inVersion3(setting: string): string {
  return setting
    .replace(/"io\.containerd\.grpc\.v1\.cri"\.sandbox_image$/, '"io.containerd.cri.v1.images".pinned_images.sandbox')
    .replace(/"io\.containerd\.grpc\.v1\.cri"(?=\.registry\.)/, '"io.containerd.cri.v1.images"')
    .replace(/"io\.containerd\.grpc\.v1\.cri"(?=\.containerd\.)/, '"io.containerd.cri.v1.runtime"');
}

export function importedBy(file: TextFile, files: FoundFiles): (path: string) => boolean {
  const text = files.get(file.path)?.text ?? "";
  const listed = text.includes("imports") && parsed(file, text) && valueAt(CODECS.toml.read(text), ["imports"]);
  const patterns = (Array.isArray(listed) ? listed : (file.defaultImports ?? [])).map((each) =>
    posix.resolve(posix.dirname(file.path), String(each)),
  );
  const depth = (path: string): number => path.split("/").length;
  return (path) =>
    path !== file.path && patterns.some((each) => depth(each) === depth(path) && matchesPattern(each, path));
}
