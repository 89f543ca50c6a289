import { lines, quote, type Script, sh } from "../base";
import type { Shell } from "./shell";

const NO_SPACE = /no space left/i;
/** dash reports every failed write of a builtin as "I/O error", and names no file. */
const FAILED_WRITE = /\b(printf|echo): I\/O error|write error|error writing|short write|wrote only \d+/i;
/** These are always full, or repeat the file system that they lie on. */
const NOT_DISKS = /^(squashfs|iso9660|erofs|udf|cramfs|efivarfs|overlay)$/;
/** A failed command may have removed what it had written. */
const NEARLY_FULL_KIB = 16 * 1024;
const NEARLY_FULL_INODES = 16;
const MOST_PATHS = 4;
const PROBE_SECONDS = 15;

type Prober = Pick<Shell, "name" | "attempt">;

interface FileSystem {
  type: string;
  mount: string;
  usedKib: number;
  freeKib: number;
  inodes: number;
  freeInodes: number;
}

/** The cause and the fix for a `Failure`. The caller adds to `fix` what to run again. */
export interface FullDisk {
  reason: string;
  fix: string;
}

/** The last path of each complaint. A line may begin with the name of the program or the script, which is no clue. */
function pathsIn(complaints: string[]): string[] {
  const paths = complaints.flatMap((line) => {
    const said = line.replace(/^\S+: (line )?\d+: |^\S+: (?=.*: )/, "");
    return said.match(/(?<=^|[\s'"`=])\/[^\s'"`:\0]+/g)?.at(-1) ?? [];
  });
  return [...new Set(paths)].slice(-MOST_PATHS);
}

/** Writes nothing, since no disk may have room. */
function probe(paths: string[]): Script {
  const df = sh`df -k --output=fstype,used,avail,itotal,iavail,target`;
  return lines(
    sh`${df} -l || true; echo; cat /proc/mounts; echo`,
    paths.map((path) => sh`p=${path}; while [ ! -e "$p" ]; do p=$(dirname "$p"); done; ${df} "$p" || true`),
  );
}

function fileSystemsIn(table: string): FileSystem[] {
  const rows = [...table.matchAll(/^(\S+) +(\d+) +(-?\d+) +(\d+|-) +(\d+|-) +(\/.*)$/gm)];
  return rows.map(([, type = "", used, free, inodes, freeInodes, mount = ""]) => ({
    ...{ type, mount, usedKib: Number(used), freeKib: Math.max(0, Number(free)) },
    ...{ inodes: Number(inodes), freeInodes: Number(freeInodes) },
  }));
}

function readOnlyMounts(mounts: string): Set<string> {
  const plain = (text: string): string =>
    text.replace(/\\([0-7]{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8)));
  return new Set([...mounts.matchAll(/^\S+ (\S+) \S+ ro\b/gm)].map(([, mount = ""]) => plain(mount)));
}

const lacksSpace = ({ usedKib, freeKib }: FileSystem): boolean => freeKib < Math.min(NEARLY_FULL_KIB, usedKib / 20);
const lacksInodes = ({ inodes, freeInodes }: FileSystem): boolean =>
  freeInodes < Math.min(NEARLY_FULL_INODES, inodes / 20);
const isFull = (each: FileSystem): boolean => lacksSpace(each) || lacksInodes(each);
const sizeOf = (kib: number): string => (kib < 1024 ? `${kib} KiB` : `${Math.round(kib / 1024)} MiB`);

function describe(system: FileSystem, host: string): FullDisk {
  const { mount, freeKib, inodes, freeInodes } = system;
  const fix = `free some disk space on ${host}, in ${mount}`;
  if (lacksSpace(system)) return { reason: `the file system at ${mount} is full (${sizeOf(freeKib)} free)`, fix };
  if (!lacksInodes(system))
    return { reason: `the file system at ${mount} ran out of space (${sizeOf(freeKib)} free now)`, fix };
  return {
    reason: `the file system at ${mount} is out of inodes (${freeInodes} of ${inodes} free)`,
    fix: `delete files that are not needed on ${host}, in ${mount} (\`du --inodes -x ${quote(mount)}\` finds them)`,
  };
}

/**
 * Names the full file system behind a failed command, or gives undefined if that was not the cause. It asks the host
 * only when `output` tells of a failed write. It never throws, and quotes nothing of `output`, which may hold secrets.
 */
export async function fullDisk(host: Prober, output: string): Promise<FullDisk | undefined> {
  const complaints = output.split("\n").filter((line) => NO_SPACE.test(line) || FAILED_WRITE.test(line));
  if (complaints.length === 0) return undefined;
  const certain = complaints.filter((line) => NO_SPACE.test(line));
  const answer = await host.attempt(probe(pathsIn(certain)), { seconds: PROBE_SECONDS }).catch(() => undefined);
  const [all = "", mounts = "", own = ""] = answer?.stdout.split(/^\n/m) ?? [];
  const readOnly = readOnlyMounts(mounts);
  const isDisk = ({ type, mount }: FileSystem): boolean =>
    !readOnly.has(mount) && (mount === "/" || !NOT_DISKS.test(type));
  const named = fileSystemsIn(own);
  const full = (named.length > 0 ? named : fileSystemsIn(all).filter(isDisk)).filter(isFull);
  // The kernel also says "no space left" when inotify watches run out.
  const isWatch = certain.some((line) => /inotify|watch/i.test(line));
  const blamed = full.length > 0 || isWatch ? full : named;
  const found = [...new Map(blamed.map((each) => [each.mount, describe(each, host.name)])).values()];
  if (found.length > 0)
    return { reason: found.map(({ reason }) => reason).join("; "), fix: found.map(({ fix }) => fix).join("; ") };
  if (certain.length === 0 || isWatch) return undefined;
  return {
    reason: "a file system ran out of space",
    fix: `free some disk space on ${host.name} (\`df -h\` and \`df -i\` show where)`,
  };
}
