import { type Script, sh } from "../../base";
import type { Survey } from "./survey";

/** A script that the survey runs on each host, and the parser of its output. */
export interface HostProbe<T> {
  /**
   * Each under a name that no other probe has. A script runs as root under `sh`, must change nothing, and may fail.
   * What it encodes or hashes must first pass `"${mask-cat}"`, which keeps secrets from the reviewer.
   */
  scripts: Record<string, Script>;
  of(survey: Pick<Survey, "section">): T;
}

/** `parse` gets the trimmed output: nothing if the script failed, or if the host ran its saved copy of an older survey. */
export function probe<T>(name: string, script: Script, parse: (text: string) => T): HostProbe<T> {
  return { scripts: { [name]: script }, of: ({ section }) => parse(section(name)) };
}

/** Not the shell's `read`: in dash it takes a byte at a time, and so gets only the first digit of a sysctl. */
export const firstLine = (path: string): Script => sh`sed q ${path}`;
