import { PLACEHOLDER } from "../base";

// What looks like a secret although nobody has marked it as one. The same text serves as a regular expression here and
// as an extended one for sed on a host, so it uses only what the two have in common.

/** Stands for a secret that the stack does not have. */
export const OTHER_SECRET = `${PLACEHOLDER}other`;

/** A flag such as `--anonymous-auth` is none. */
const ENDINGS = "password|passwd|passphrase|secret|token|authorization|key-data|(private|api|secret)[-_]?key";
export const SECRET_NAME = new RegExp(`(${ENDINGS}|^auth)$`, "i");
export const NAME = `(${ENDINGS}|"auth|[ \\n]auth|^auth)`;

/** Between a name and its value, and the value that may follow. A colon with no space is that of a port or a tag. */
export const ASSIGNMENTS: [separator: string, value: string][] = [
  [String.raw`(["']? *= *|["']:|["']?:[ \t]+)([[] *)?("|""")`, String.raw`([^"\r\n\\]|\\.)+`],
  [String.raw`(["']? *= *|["']?:[ \t]+)([[] *)?('|''')`, String.raw`[^'\r\n]+`],
  // A quoted value within a string of JSON.
  [String.raw`( *= *|: +)\\"`, String.raw`[^"\r\n\\]+`],
  ["(=)", String.raw`[^ \t\r\n"'[\\][^ \t\r\n"'\\]*`],
  [String.raw`( += *|= +|:[ \t]+)`, String.raw`[^ \t\r\n"'{[|>\\][^\r\n"\\]*`],
];

/** Values that are no secret under any name. */
export const PLAIN = "true|false|null";

/** The login in a URL, or in a proxy variable that has no scheme. */
export const LOGIN: [before: string, login: string] = [`(:[/][/]|proxy="?)`, String.raw`[^ \n"/:@]*:[^ \n"/]+`];
export const PASSWORD_HASH = "[$]2[aby][$][0-9]+[$][./A-Za-z0-9]+";
export const PRIVATE_KEY = "-----BEGIN [A-Z ]*PRIVATE KEY-----";
