export const versionIn = (text: string | undefined): string | undefined => /\d+\.\d+\.\d+/.exec(text ?? "")?.[0];
export const minorOf = (version: string): number => Number(version.split(".")[1]);
export const compareVersions = (a: string, b: string): number => a.localeCompare(b, "en", { numeric: true });

export const oldestOf = (versions: string[]): string | undefined => versions.toSorted(compareVersions)[0];
