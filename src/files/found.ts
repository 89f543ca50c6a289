import { orUndefined } from "../base";
import type { TextFile } from "./managed";
import { type Settings, settingsOf } from "./settings";

export interface FoundFile {
  mode: string;
  owner: string;
  /** Of a text file, unless it is past the size limit. */
  text?: string;
  /** The same, for an edit that must keep what is not UTF-8. It may be absent where `text` has it all. */
  bytes?: Buffer;
  /** Of a program. */
  digest?: string;
  /** When the program's file was last changed. It is only a date, so that a report can group hosts with the same change. */
  changedOn?: string;
}

export interface FoundUnit {
  exists: boolean;
  state: string;
  enablement: string;
}

export function parsed({ format }: Pick<TextFile, "format">, text: string | undefined): Settings | undefined {
  return orUndefined(() => (format === "text" || text === undefined ? undefined : settingsOf(format, text)));
}

/** A file's content with one character for each byte, so that an edit of some lines leaves all others as they are. */
export const bytewise = ({ text = "", bytes = Buffer.from(text) }: Partial<FoundFile>): string =>
  bytes.toString("latin1");

/** By path. */
export type FoundFiles = Map<string, FoundFile>;

/** A host's files and units, as its survey has found them. */
export interface FoundHost {
  files: FoundFiles;
  units: Map<string, FoundUnit>;
  /** For each unit that keeps them, its files and its program as they were when it started. */
  started: Map<string, FoundFiles>;
}
