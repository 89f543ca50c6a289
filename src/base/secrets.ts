import { isTree, mapLeaves, stringsIn } from "./data";
import { isUnknown } from "./unknown";

/** Keys whose values are secrets wherever they appear, even if the user has not marked them. */
export const SECRET_KEYS = new Set([
  ...["privateKey", "passphrase", "password", "sudoPassword", "secretKey"],
  ...["adminKubeconfig", "poolToken", "maskingKey"],
]);
const URL_WITH_PASSWORD = /^https?:\/\/[^/@\s:]*:[^/@\s]+@/i;
/** A shorter secret is found only as a whole value, or it would match parts of ordinary words. */
const SHORTEST_PART = 6;
export const MASK = "[secret]";
/** Starts what stands for a secret in a baseline, and in what a host prints for the reviewer. */
export const PLACEHOLDER = "airlock-secret-";
const IS_PLACEHOLDER = new RegExp(`^\\s*${PLACEHOLDER}[0-9a-f]{24}\\s*$`);
const PATTERNS = [
  new RegExp(`${PLACEHOLDER}([0-9a-f]{24}|other)`, "g"),
  /-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(-----END [A-Z ]*PRIVATE KEY-----|$)/g,
  // A kubeadm bootstrap token, and not the start of a host's name.
  /\b[a-z0-9]{6}\.[a-z0-9]{16}\b(?!\.[a-z])/g,
  /(?<=\b(Basic|Bearer) |"auth": ?")[\w+/=.-]{16,}/g,
];

/** Remembers secret texts, so that whatever is derived from one stays secret. */
export class Secrets {
  private readonly texts = new Set<string>();

  add(value: unknown): void {
    for (const text of stringsIn(value))
      if (text !== "" && !isUnknown(text) && !IS_PLACEHOLDER.test(text)) this.texts.add(text);
  }

  /** Replaces each secret text in some data by `wrap` of it. */
  mark(value: unknown, wrap: (text: string) => unknown): unknown {
    // First, since a text may hold a password that stands later in the same data.
    this.addByKey(value);
    const parts = this.parts();
    return mapLeaves(value, (inner) => {
      if (typeof inner !== "string" || isUnknown(inner)) return inner;
      return this.texts.has(inner) || parts.some((part) => inner.includes(part)) ? wrap(inner) : inner;
    });
  }

  /** The texts in some data that are secrets, or hold one. */
  within(value: unknown): string[] {
    const found = new Set<string>();
    this.mark(value, (text) => found.add(text));
    return [...found];
  }

  /** Finds all secrets before it masks any, since masking one would hide another that overlaps it. */
  redact(text: string): string {
    const spans = PATTERNS.flatMap((pattern) =>
      [...text.matchAll(pattern)].map((match) => ({ start: match.index, end: match.index + match[0].length })),
    );
    for (const part of this.parts()) {
      for (let start = text.indexOf(part); start >= 0; start = text.indexOf(part, start + 1)) {
        spans.push({ start, end: start + part.length });
      }
    }
    let shown = "";
    let done = 0;
    for (const { start, end } of spans.sort((a, b) => a.start - b.start)) {
      if (start >= done) shown += text.slice(done, start) + MASK;
      done = Math.max(done, end);
    }
    return shown + text.slice(done);
  }

  private addByKey(value: unknown): void {
    if (!Array.isArray(value) && !isTree(value)) return;
    for (const [key, inner] of Object.entries(value)) {
      if (typeof inner === "string" && (SECRET_KEYS.has(key) || URL_WITH_PASSWORD.test(inner))) this.add(inner);
      else this.addByKey(inner);
    }
  }

  private parts(): string[] {
    return [...this.texts].filter((text) => text.length >= SHORTEST_PART);
  }
}
