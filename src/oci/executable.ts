/** What a file's bytes say of it as a program. It is never run, so any machine can check a build for any other. */
export interface Executable {
  /** Go's name for the processor of an ELF file. */
  architecture?: string;
  /** The loader of an ELF file, or the interpreter of a script. */
  needs?: string;
  isScript: boolean;
  /** The import path of a Go program's main package. */
  goPath?: string;
  /** Versions that a linker has put in as values of their own, as the build of Kubernetes does. */
  versions: string[];
}

const MACHINES: Record<number, string> = { 3: "386", 21: "ppc64le", 22: "s390x", 40: "arm", 62: "amd64", 183: "arm64" };
const HEAD_BYTES = 2 ** 16;
/** Kept from one chunk to the next, so that a match across two chunks is found. */
const OVERLAP = 512;
const PT_INTERP = 3;
/** The mark that opens the build information in a Go program, and its first line's key. */
const GO_INFO = Buffer.concat([Buffer.from("3077af0c9274080241e1c107e6d618e6", "hex"), Buffer.from("path\t")]);
const VERSION_START = Buffer.from("v1.");

export function elfArchitecture(head: Buffer): string | undefined {
  if (head.length < 20 || head.toString("hex", 0, 4) !== "7f454c46") return undefined;
  const machine = head[5] === 2 ? head.readUInt16BE(18) : head.readUInt16LE(18);
  return MACHINES[machine] ?? `machine ${machine}`;
}

/** Where a 64-bit little-endian ELF file names its loader. */
function loaderOffset(head: Buffer): number | undefined {
  if (head.length < 64 || head[4] !== 2 || head[5] !== 1) return undefined;
  const [table, step, count] = [Number(head.readBigUInt64LE(32)), head.readUInt16LE(54), head.readUInt16LE(56)];
  for (let index = 0, at = table; index < count && at + 16 <= head.length; index++, at += step) {
    if (head.readUInt32LE(at) === PT_INTERP) return Number(head.readBigUInt64LE(at + 8));
  }
  return undefined;
}

function* matches(window: Buffer, needle: Buffer): Generator<number> {
  for (let at = window.indexOf(needle); at >= 0; at = window.indexOf(needle, at + 1)) yield at;
}

/** Reads all of `bytes`, and holds little of it. */
export async function inspectExecutable(bytes: AsyncIterable<Buffer>): Promise<Executable> {
  const found: Executable = { isScript: false, versions: [] };
  const versions = new Set<string>();
  let loaderAt: number | undefined;
  const look = (window: Buffer, position: number, first: boolean): void => {
    const text = (from: number): string => window.toString("latin1", from, from + OVERLAP);
    if (first) {
      found.architecture = elfArchitecture(window);
      found.needs = /^#![ \t]*([^ \t\n]+)/.exec(text(0))?.[1];
      found.isScript = found.needs !== undefined;
      loaderAt = found.architecture ? loaderOffset(window) : undefined;
    }
    if (loaderAt !== undefined && loaderAt >= position)
      found.needs ??= /^([^\0]+)\0/.exec(text(loaderAt - position))?.[1];
    for (const at of matches(window, GO_INFO)) found.goPath ??= /^(\S+)\n/.exec(text(at + GO_INFO.length))?.[1];
    for (const at of matches(window, VERSION_START)) {
      const version = window[at - 1] === 0 && /^(v1\.\d+\.\d+[\w.+-]*)\0/.exec(text(at))?.[1];
      if (version && versions.size < 100) versions.add(version);
    }
  };
  let [window, position, first] = [Buffer.alloc(0), 0, true];
  for await (const chunk of bytes) {
    window = Buffer.concat([window, chunk]);
    if (window.length < HEAD_BYTES) continue;
    look(window, position, first);
    [window, position, first] = [window.subarray(-OVERLAP), position + window.length - OVERLAP, false];
  }
  look(window, position, first);
  return { ...found, versions: [...versions] };
}
