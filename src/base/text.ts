export const MAX_VALUE = 200;

/** Text from a host may hold anything, escape sequences included. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) =>
    character === "\n" ? character : `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}

export function oneLine(text: string, limit: number = MAX_VALUE): string {
  return printable(text.length > limit ? `${text.slice(0, limit)}...` : text).replaceAll("\n", "\\n");
}

/** `*` is any text. It never backtracks, so no pattern can be slow. */
export function matchesPattern(pattern: string, text: string): boolean {
  const [first = "", ...pieces] = pattern.split("*");
  const last = pieces.pop();
  if (last === undefined || !text.startsWith(first)) return text === pattern;
  let at = first.length;
  for (const piece of pieces) {
    at = text.indexOf(piece, at);
    if (at < 0) return false;
    at += piece.length;
  }
  return text.endsWith(last) && text.length - last.length >= at;
}

const NAMES_SHOWN = 20;

export function listed(names: string[], most: number = NAMES_SHOWN): string {
  const more = names.length > most ? ` and ${names.length - most} more` : "";
  return names.slice(0, most).join(", ") + more;
}

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export function formatBytes(bytes: number): string {
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(power > 0 && amount < 10 ? 1 : 0)} ${BYTE_UNITS[power]}`;
}

export const wordsIn = (text: string): string[] => text.split(/\s+/).filter(Boolean);
