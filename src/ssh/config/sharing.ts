import { readFileSync } from "node:fs";
import { orUndefined } from "../../base";

// Starting `ssh -G` for each of a thousand hosts takes longer than checking them.

/** Any condition but one that always holds, any change of the name, and any token, such as `%h`. */
const BY_HOST = /^\W*(host(?![\s=]+\*\s*$)\b|match(?!(\s+final)?\s+all\s*$)|hostname|canonical)|%/i;

/** Whether `ssh` reads the same settings from this config for every host. In doubt, it does not. */
export function isSameForAll(config: string): boolean {
  return config.split("\n").every((line) => /^\s*#/.test(line) || !BY_HOST.test(line));
}

/** An `ssh` that names no file may be logging elsewhere. */
export const areSameForAll = (files: string[]): boolean =>
  files.length > 0 && files.every((file) => orUndefined(() => isSameForAll(readFileSync(file, "utf8"))));
