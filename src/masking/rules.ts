import { fingerprint, hexOf, PLACEHOLDER, sha256 } from "../base";
import type { Mask } from "./masker";
import { ASSIGNMENTS, LOGIN, NAME, OTHER_SECRET, PASSWORD_HASH, PLAIN, PRIVATE_KEY } from "./patterns";

// Masks as a program for `sed -zE`, which every host has. The stack's own secrets get their placeholders first. Whatever
// then still looks like a secret is withheld.

/** Around a placeholder, and after a name whose value is in order. None of them is printed. */
const [OPEN, CLOSE, SETTLED] = ["\\x01", "\\x02", "\\x03"];
/** Before the digest of a file that is wholly secret. */
export const DIGEST_MARK = "airlock-digest:";

const hex = (text: string): string => Buffer.from(text).toString("hex").replace(/../g, "\\x$&");

function literal(character: string): string {
  if (/[A-Za-z0-9_-]/.test(character)) return character;
  if (character === "\\" || character === "^" || character === "[") return `\\${character}`;
  // sed reads the character behind an escape as it would read the character itself.
  return /[$()*+.?\]{|}]/.test(character) ? `[${character}]` : hex(character);
}

/** A character as YAML, TOML, JSON, a URL or a mix of them may spell it. */
function spellings(character: string): string {
  if (/[A-Za-z0-9_-]/.test(character)) return character;
  if (character === "\\") return String.raw`(\\+|%5C)`;
  const unicode = character
    .split("")
    .map((unit) => [...unit.charCodeAt(0).toString(16).padStart(4, "0")])
    .map((digits) => String.raw`\\+u${digits.map((digit) => `[${digit}${digit.toUpperCase()}]`).join("")}`);
  const own = character === "'" ? "''?" : String.raw`\\*${literal(character)}`;
  // Such as \f, \x1b or \N.
  const short = /[ -~]/.test(character) ? "" : String.raw`|\\+([0abefvNLP_]|x[0-9a-fA-F]{2}|U[0-9a-fA-F]{8})`;
  return `(${own}${short}|${unicode.join("")}|${[...Buffer.from(character)].map((byte) => `%${byte.toString(16).toUpperCase()}`).join("")})`;
}

/** YAML folds long lines, and indents those of a block. */
const SPACE = String.raw`([ \t\r\n]|\\+[ nrt\n]|%20)+`;
const anySpelling = (text: string): string =>
  text.replace(/[ \t\r\n]+|./gsu, (part) => (/^[ \t\r\n]/.test(part) ? SPACE : spellings(part)));

const QUOTE = String.raw`(\\*["']){0,3}`;
const TO_VALUE = String.raw`${QUOTE},?(\n|\\+n) *"?value"?: *`;

function replacementOf(masked: string): string {
  const parts = masked.split(new RegExp(`(${PLACEHOLDER}[0-9a-f]+)`));
  const plain = (text: string): string =>
    text.replace(/[^\w-]/gu, (each) => (/[&\\]/.test(each) ? `\\${each}` : hex(each)));
  return parts.length === 1
    ? OPEN + plain(masked) + CLOSE
    : parts.map((part, index) => (index % 2 ? OPEN + part + CLOSE : plain(part))).join("");
}

/** One line. Its comment is what to sort by: longer texts come first, since one secret may hold another. */
export function ruleOf({ text, masked, under }: Mask): string {
  const before = under ? `${anySpelling(under)}(${QUOTE} *[:=][ \\t]*([[] *)?|${TO_VALUE})` : "(- |[[,=] *)";
  const [pattern, kept] =
    under === undefined
      ? [anySpelling(text), ""]
      : [`(${before}${QUOTE})${anySpelling(text)}${/\w$/.test(text) ? "\\b" : ""}`, "\\1"];
  const order = String(1e8 - text.length).padStart(9, "0");
  return `s/${pattern}/${kept}${replacementOf(masked)}/g;#${order}-${fingerprint(pattern)}`;
}

/** To sed this is a comment. The reviewer's script looks for it, and prints nothing of a file that is secret. */
export const ruleOfPath = (path: string, isSecret: boolean): string =>
  `#path-${fingerprint(path)}# ${isSecret ? "secret" : "public"} ${path}`;

/** As a host hashes a secret file. A comment or a blank line is no drift. */
export const WITHOUT_REMARKS = "^[[:blank:]]*(#.*)?$";
const withoutRemarks = (text: string): string => text.replace(/(?<!\n)$/, "\n").replace(/^[ \t]*(#.*)?\n/gm, "");

export const markedDigest = (bytes: string | Buffer): string => DIGEST_MARK + hexOf(sha256(bytes));
export const maskOfFile = (text: string, masked: string): Mask => ({
  text: markedDigest(withoutRemarks(text)),
  masked,
});

const WHOLE = `((Basic )?${OPEN}[^${CLOSE}]*${CLOSE}|${PLAIN})`;

/** These follow the stack's own rules. Nothing is printed but by the last, so sed with -n and no rules prints nothing. */
export const LAST_RULES: string[] = [
  `s/${DIGEST_MARK}[0-9a-f]+/${OTHER_SECRET}/g`,
  `s/${PRIVATE_KEY}[^-]*(-[^-]+)*(-----END [A-Z ]*-----)?/${OTHER_SECRET}/g`,
  // The same in Base64, as a kubeconfig has it.
  `s/LS0tLS1CRUdJTiB(SU0Eg|FQyBQ|QUklW)[A-Za-z0-9+/=]*/${OTHER_SECRET}/g`,
  // Each is a plain hash of settings that may hold a secret, and no review reads it.
  `s/("(airlock[.]io[/]config|kubernetes[.]io[/]config[.]hash)": *")[^"]*/\\1/g`,
  // A tag of sudoers, and no name of a password.
  `s/NOPASSWD:/NOPASSWD${SETTLED}:/g`,
  `s/${PASSWORD_HASH}/${OTHER_SECRET}/g`,
  `s/${LOGIN[0]}${LOGIN[1]}@/\\1${OTHER_SECRET}@/gI`,
  `/${NAME}(["']? *=|["']?:[ \\t"]|"?,?\\n *"?value)/I{`,
  // A label is no secret, and the machine that prints a Node does not know that node's own masks.
  ":label",
  String.raw`s/("labels": *[{][^}]*${NAME})":/\1${SETTLED}":/I`,
  "t label",
  // A name has one group within it.
  String.raw`s/${NAME}(["']? *[:=][[ \t\\"']*${WHOLE}($|["' \t\r\n\\]))/\1${SETTLED}\3/gI`,
  String.raw`s/(value"?:)( *["']?${WHOLE}["']?,?\n)/\1${SETTLED}\2/g`,
  ...ASSIGNMENTS.map(([separator, value]) => `s/(${NAME}${separator})${value}/\\1${OTHER_SECRET}/gI`),
  String.raw`s/(name"?: [^\n]*${NAME}"?,?\n *"?value"?: +)[^\n]*[^\n,]/\1"${OTHER_SECRET}"/gI`,
  "}",
  `s/[${OPEN}${CLOSE}${SETTLED}]//g`,
  "p",
];
