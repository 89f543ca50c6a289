import { createHash, createHmac } from "node:crypto";

export interface KnownKeys {
  trusted: Buffer[];
  revoked: Buffer[];
  /** They vouch for a host by signing its key. */
  authorities: Buffer[];
}

/** The name under which OpenSSH files a host. */
export function knownName(host: string, port: number): string {
  return port === 22 ? host.toLowerCase() : `[${host.toLowerCase()}]:${port}`;
}

export function keyType(key: Buffer): string {
  return key.length < 4 ? "" : key.toString("latin1", 4, 4 + key.readUInt32BE(0));
}

/** As `ssh-keygen -l` prints it. */
export function keyFingerprint(key: Buffer): string {
  return `SHA256:${createHash("sha256").update(key).digest("base64").replace(/=$/, "")}`;
}

function matchesPattern(pattern: string, name: string): boolean {
  if (!/[*?]/.test(pattern)) return pattern.toLowerCase() === name.toLowerCase();
  const source = pattern
    .replace(/[.+^${}()|[\]\\]/g, "\\$&")
    .replace(/\*+/g, ".*")
    .replaceAll("?", ".");
  return new RegExp(`^${source}$`, "i").test(name);
}

function matchesHosts(hosts: string, name: string): boolean {
  if (hosts.startsWith("|1|")) {
    const [, , salt = "", hash] = hosts.split("|");
    return createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === hash;
  }
  const patterns = hosts.split(",");
  const excluded = patterns.some((pattern) => pattern.startsWith("!") && matchesPattern(pattern.slice(1), name));
  return !excluded && patterns.some((pattern) => matchesPattern(pattern, name));
}

/** The keys that a `known_hosts` text has for a host. */
export function lookUpHost(text: string, name: string): KnownKeys {
  const keys: KnownKeys = { trusted: [], revoked: [], authorities: [] };
  const mayMatch = new RegExp(`[*?|]|${name.replace(/\W/g, ".")}`, "i");
  for (const line of text.split("\n").filter((each) => mayMatch.test(each))) {
    const fields = line.trim().split(/\s+/);
    const marker = fields[0]?.startsWith("@") ? fields.shift() : undefined;
    const [hosts = "", , key] = fields;
    if (!key || hosts.startsWith("#") || !matchesHosts(hosts, name)) continue;
    if (marker === undefined) keys.trusted.push(Buffer.from(key, "base64"));
    else if (marker === "@cert-authority") keys.authorities.push(Buffer.from(key, "base64"));
    else if (marker === "@revoked") keys.revoked.push(Buffer.from(key, "base64"));
  }
  return keys;
}
