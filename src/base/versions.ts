/** Of this package. */
export const VERSION: string = require("../../package.json").version;

export const versionIn = (text: string | undefined): string | undefined => /\d+\.\d+\.\d+/.exec(text ?? "")?.[0];
export const minorOf = (version: string): number => Number(version.split(".")[1]);

/** By their numbers. Not `localeCompare`, whose first call takes as long as checking a node. */
export function compareVersions(a: string, b: string): number {
  const [left = [], right = []] = [a, b].map((version) => (version.match(/\d+/g) ?? []).map(Number));
  return left.map((number, at) => number - (right[at] ?? -1)).find(Boolean) ?? left.length - right.length;
}

export const oldestOf = (versions: string[]): string | undefined => versions.toSorted(compareVersions)[0];
