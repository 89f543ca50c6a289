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

/** Starts no process. It is not for a number in /proc/sys, of which dash gets only the first digit. */
export const firstLine = (path: string): Script => sh`line=; read -r line < ${path}; printf '%s\n' "$line"`;
