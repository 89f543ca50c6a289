import { orUndefined } from "./failure";

export interface Reference {
  /** The registry, with its port if it has one. */
  host: string;
  path: string;
  tag?: string;
  digest?: string;
}

export const TAG = /^\w[\w.-]{0,127}$/;
export const DIGEST = /^sha256:[0-9a-f]{64}$/;
const HOST = /^[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:\d{1,5})?$/;
const PATH_PART = /^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*$/;
const MAX_NAME = 255;

/** Whether a runtime takes the first part of a name for a registry, and not for an account at Docker Hub. */
export function isRegistryHost(text: string): boolean {
  return /[.:]|^localhost$/.test(text);
}

/** Reads an image reference as container runtimes do, so `busybox` is `docker.io/library/busybox:latest`. */
export function parseReference(text: string): Reference {
  const [named = "", digest, ...more] = text.split("@");
  if (more.length > 0 || (digest !== undefined && !DIGEST.test(digest))) {
    throw new Error("a digest is sha256: and 64 lower-case hex digits");
  }
  const colon = named.lastIndexOf(":");
  const tag = colon > named.lastIndexOf("/") ? named.slice(colon + 1) : undefined;
  if (text.includes("://")) throw new Error("an image name has no http:// or https://");
  if (tag !== undefined && !TAG.test(tag)) throw new Error("a tag holds up to 128 letters, digits, _ . and -");
  const name = tag === undefined ? named : named.slice(0, colon);

  const parts = name.split("/");
  const hasHost = parts.length > 1 && isRegistryHost(parts[0] ?? "");
  const host = (hasHost ? (parts.shift() ?? "") : "docker.io").toLowerCase().replace(/^index\.(docker\.io)$/, "$1");
  if (!HOST.test(host)) throw new Error("the registry must be a host name or an IPv4 address, with an optional port");
  if (!parts.every((part) => PATH_PART.test(part))) {
    throw new Error("a name holds lower-case letters and digits, joined by . _ - or /");
  }
  if (host === "docker.io" && parts.length === 1) parts.unshift("library");
  const path = parts.join("/");
  if (`${host}/${path}`.length > MAX_NAME) throw new Error(`a name holds up to ${MAX_NAME} characters`);
  return { host, path, tag: tag ?? (digest ? undefined : "latest"), digest };
}

export function repositoryOf({ host, path }: Reference): string {
  return `${host}/${path}`;
}

export function formatReference(reference: Reference): string {
  const { tag, digest } = reference;
  return `${repositoryOf(reference)}${tag ? `:${tag}` : ""}${digest ? `@${digest}` : ""}`;
}

/** In one spelling, and by its digest alone if it has one. */
export function fullName(image: string): string | undefined {
  const reference = orUndefined(() => parseReference(image));
  return reference && formatReference(reference.digest ? { ...reference, tag: undefined } : reference);
}
