import { createReadStream, existsSync } from "node:fs";
import { lstat, readdir, readlink, realpath, stat } from "node:fs/promises";
import { isAbsolute, join, relative, sep } from "node:path";
import { pipeline, type Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { expandPath, Failure } from "../base";
import { type AddEntry, tarStream } from "../oci/archive";

const MANIFESTS = /^(Pulumi\.ya?ml|package(-lock)?\.json|tsconfig\.json|.*\.[cm]?[jt]s)$/;

/** A path as it is named inside the project, if it lies there. */
export function insideProject(project: string, path: string): string | undefined {
  const name = relative(project, expandPath(path));
  return name === "" || name.split(sep)[0] === ".." || isAbsolute(name) ? undefined : name.split(sep).join("/");
}

/** The files that are always packed. Keys, state and stack configs are not among them. */
export async function usualFiles(project: string): Promise<string[]> {
  return (await readdir(project)).filter((name) => MANIFESTS.test(name));
}

async function addTree(add: AddEntry, path: string, name: string, above: string[], left: string[]): Promise<void> {
  const real = await realpath(path).catch(() => undefined);
  // A broken link, or one that leads back up, as a linked package's may to the project that uses it.
  if (!real || above.includes(real) || left.includes(real)) return;
  const found = await stat(real);
  if (found.isFile()) {
    // npm's commands find their package through their link, so those stay links.
    if (/(^|\/)\.bin\/[^/]+$/.test(name) && (await lstat(path)).isSymbolicLink())
      return add({ name, type: "symlink", linkname: (await readlink(path)).split(sep).join("/") });
    // Windows has no execute bit to carry over.
    const mode = found.mode & 0o100 || process.platform === "win32" ? 0o755 : 0o644;
    return add({ name, size: found.size, mode }, createReadStream(real));
  }
  if (!found.isDirectory()) return;
  for (const entry of (await readdir(real)).filter((each) => each !== ".git").sort())
    await addTree(add, join(real, entry), `${name}/${entry}`, [...above, real], left);
}

/** Some files and folders of a project as a .tar.gz, with links followed, and without those in `without`. */
export function packProject(project: string, names: string[], without: string[]): Readable {
  const lacking = names.find((name) => !existsSync(join(project, name)));
  if (lacking) {
    const fix = lacking === "node_modules" ? "run `npm install` there" : "correct carry.operator.files";
    throw new Failure(`cannot bundle the project ${project}`, `it has no ${lacking}`, fix);
  }
  const tar = tarStream(async (add) => {
    const left = await Promise.all([project, ...without].map((path) => realpath(expandPath(path)).catch(() => "")));
    for (const name of [...new Set(names)].sort()) await addTree(add, join(project, name), name, [], left);
  });
  return pipeline(tar, createGzip({ level: 1, chunkSize: 2 ** 18 }), () => {});
}
