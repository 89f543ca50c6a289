// Tells the made-up parts of a text from those that the chart and its values decide, by comparing two renderings.

/** Fixed text at the even indexes, and a made-up part between each two. */
export type Pieces = string[];

/** Splits a text into separators and words. A block of PEM is one word, and so is a bcrypt hash. */
const WORDS = /(-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----|\$2[aby]\$\d\d\$[./\w]{53}|[\w+/=-]+)/;
export const BCRYPT = /\$2[aby]\$\d\d\$[./\w]{53}/;
/** Less than this may be the same by chance. */
const SHORTEST_FIXED = 3;

export const decoded = (text: string): string => Buffer.from(text, "base64").toString("latin1");

/** The value with any Base64 in it decoded, as in a Secret, a `caBundle` or a kubeconfig. Empty if it holds no PEM. */
export function pemIn(value: unknown): string {
  if (typeof value !== "string") return "";
  const opened = (text: string): string => text.replace(/[A-Za-z0-9+/]{100,}={0,2}/g, decoded);
  const text = opened(opened(value));
  return text.includes("-----BEGIN ") ? text : "";
}

/** The two texts in corresponding pieces: words if their separators agree, or else lines, or else whole. */
function aligned(fresh: string, twin: string): [string[], string[]] {
  for (const separator of [WORDS, /([^\n]+)/]) {
    const [a, b] = [fresh.split(separator), twin.split(separator)];
    if (a.length === b.length && a.every((piece, index) => index % 2 || piece === b[index])) return [a, b];
  }
  return [[fresh], [twin]];
}

/** How much two lists of characters share at their start, up to a separator. */
function fixedStart(a: string[], b: string[]): number {
  const differs = a.findIndex((character, index) => character !== b[index]);
  const length = a.slice(0, Math.max(0, differs)).findLastIndex((character) => /[^A-Za-z0-9+]/.test(character)) + 1;
  return length < SHORTEST_FIXED ? 0 : length;
}

/** Such as `--token=` before a made-up word. */
function trimmed(fresh: string, twin: string): [before: string, part: string, after: string] {
  if (pemIn(fresh) || BCRYPT.test(fresh)) return ["", fresh, ""];
  const start = fixedStart(fresh.split(""), twin.split(""));
  const [a = [], b = []] = [fresh, twin].map((text) => text.slice(start).split("").reverse());
  const end = fresh.length - fixedStart(a, b);
  return [fresh.slice(0, start), fresh.slice(start, end), fresh.slice(end)];
}

export function piecesOf(fresh: string, twin: string): Pieces {
  const [a, b] = aligned(fresh, twin);
  const pieces = [""];
  const add = (text: string): void => void pieces.push(pieces.pop() + text);
  for (const [index, piece] of a.entries()) {
    const [before, part, after] = piece === b[index] ? [piece, "", ""] : trimmed(piece, b[index] ?? "");
    add(before);
    if (part) pieces.push(part, after);
  }
  const isChance = pieces.every((piece, index) => index % 2 || piece.length < SHORTEST_FIXED);
  return isChance && !pemIn(fresh) && !BCRYPT.test(fresh) ? ["", fresh, ""] : pieces;
}

export const partsOf = (pieces: Pieces): string[] => pieces.filter((_piece, index) => index % 2);

/** The made-up parts of another rendering, if its fixed text is the same. */
export function partsIn(text: string, pieces: Pieces): string[] | undefined {
  const [first = "", ...fixed] = pieces.filter((_piece, index) => index % 2 === 0);
  if (!text.startsWith(first) || !text.endsWith(fixed.at(-1) ?? "")) return undefined;
  const parts: string[] = [];
  let at = first.length;
  for (const [index, piece] of fixed.entries()) {
    const length = pieces[2 * index + 1]?.length ?? 0;
    // A part nearly always has the same length each time, and may hold the text that follows it.
    const next = text.startsWith(piece, at + length) ? at + length : text.indexOf(piece, at + 1);
    const end = index === fixed.length - 1 ? text.length - piece.length : next;
    if (end <= at) return undefined;
    parts.push(text.slice(at, end));
    at = end + piece.length;
  }
  return parts;
}
