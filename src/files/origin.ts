export const GITHUB = "https://github.com";

/** Where binaries are downloaded from. Its URLs have `{version}` and `{arch}` in them. */
export interface Origin {
  url: string;
  /** Where upstream publishes the download's SHA-256, if it does. */
  checksum?: string;
  /** Whether the download is a gzipped tar, and not the program itself. */
  archive: boolean;
  programs: string[];
  folder: string;
}

export function archive(url: string, suffix: string, programs: string[], folder: string): Origin {
  return { url, checksum: `${url}${suffix}`, archive: true, programs, folder };
}
