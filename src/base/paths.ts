import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, relative, resolve, sep } from "node:path";
import { codeOf, Failure, messageOf } from "./failure";

const MAX_TEXT_BYTES = 16 * 2 ** 20;
const HOME = /^~(?=$|[/\\])/;

export function isUrl(location: string): boolean {
  return /^(https?|oci):\/\//i.test(location);
}

export function expandPath(path: string): string {
  return resolve(HOME.test(path) ? join(homedir(), path.slice(1)) : path);
}

export const pathExists = (path: string): boolean => existsSync(expandPath(path));

/** Restates a path relative to the working folder, and keeps it relative so that state moves between machines. */
export function rebasePath(path: string, folder: string): string {
  if (HOME.test(path) || isAbsolute(path) || isUrl(path)) return path;
  return relative(".", resolve(folder, path)).split(sep).join("/") || ".";
}

export function readBytes(path: string, what: string, fix?: string): Buffer {
  const refuse = (reason: string): Failure => new Failure(`cannot read ${what} ${path}`, reason, fix);
  let bytes: Buffer | undefined;
  try {
    if (statSync(expandPath(path)).size <= MAX_TEXT_BYTES) bytes = readFileSync(expandPath(path));
  } catch (error) {
    throw refuse(codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error));
  }
  if (!bytes) throw refuse("it is larger than the limit of 16 MiB");
  return bytes;
}

/** Reads a file that a person saved, with or without a byte order mark. */
export function readText(path: string, what: string, fix?: string): string {
  return decodeText(readBytes(path, what, fix), `${what} ${path}`);
}

export function decodeText(bytes: Buffer, what: string): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    throw new Failure(`cannot read ${what}`, `it is not ${encoding.toUpperCase()} text`, "save it as UTF-8");
  }
}
