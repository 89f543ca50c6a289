import { isTree, isUnknown, mapValues, stringsIn } from "./data";

/** Keys whose values are secrets wherever they stand, marked as such by the user or not. */
const SECRET_KEYS = new Set(["privateKey", "passphrase", "password"]);
/** A shorter secret is found only as a whole value, or it would claim parts of ordinary words. */
const SHORTEST_PART = 6;
const MASK = "[secret]";
const PATTERNS = [
  /-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(-----END [A-Z ]*PRIVATE KEY-----|$)/g,
  // A kubeadm bootstrap token.
  /\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g,
  /(?<=\b(Basic|Bearer) )[\w+/=.-]{16,}/g,
];

/** Remembers secret texts, so that whatever is derived from one stays secret. */
export class Secrets {
  private readonly texts = new Set<string>();

  add(value: unknown): void {
    for (const text of stringsIn(value)) if (text !== "" && !isUnknown(text)) this.texts.add(text);
  }

  /** Replaces each secret text in some data by `wrap` of it. */
  mark(value: unknown, wrap: (text: string) => unknown, key: string = ""): unknown {
    if (Array.isArray(value)) return value.map((item) => this.mark(item, wrap));
    if (isTree(value)) return mapValues(value, (inner, name) => this.mark(inner, wrap, name));
    if (typeof value !== "string" || isUnknown(value)) return value;
    if (SECRET_KEYS.has(key)) this.add(value);
    return this.texts.has(value) || this.parts().some((part) => value.includes(part)) ? wrap(value) : value;
  }

  redact(text: string): string {
    const known = this.parts().reduce((rest, part) => rest.replaceAll(part, MASK), text);
    return PATTERNS.reduce((rest, pattern) => rest.replace(pattern, MASK), known);
  }

  /** Longest first, so that a secret which holds another is masked whole. */
  private parts(): string[] {
    return [...this.texts].filter((text) => text.length >= SHORTEST_PART).sort((a, b) => b.length - a.length);
  }
}
