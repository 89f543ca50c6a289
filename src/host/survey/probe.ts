import { type Script, sh } from "../../base";
import type { Survey } from "./survey";

/** A script that the survey runs on each host, and the parser of its output. */
export interface HostProbe<T> {
  /** By the name of its section. A script runs as root under `sh`, must change nothing, and may fail. */
  scripts: Record<string, Script>;
  of(survey: Pick<Survey, "section">): T;
}

/** `parse` gets the trimmed output. It is empty if the reviewer's user runs an older release's survey. */
export function probe<T>(name: string, script: Script, parse: (text: string) => T): HostProbe<T> {
  return { scripts: { [name]: script }, of: ({ section }) => parse(section(name)) };
}

/** Prints a file's first line, with no process for it. */
export const firstLine = (path: string): Script => sh`line=; read -r line < ${path}; echo "$line"`;
