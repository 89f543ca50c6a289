import { type Progress, printable } from "../base";
import { Meter } from "../oci/meter";

/** In a log, where a line cannot be replaced, progress shows this often. */
const LOG_MS = 5000;

let shownAt = Date.now();
let pending = false;

function clearProgress(): void {
  if (pending) process.stderr.write("\r\x1b[K");
  pending = false;
}

/** A remark, on standard error. */
export function note(text: string): void {
  clearProgress();
  process.stderr.write(`${printable(text)}\n`);
}

/** The command's result, on standard output. */
export function print(text: string): void {
  clearProgress();
  process.stdout.write(`${printable(text)}\n`);
}

export function progress(title: string): Meter {
  return new Meter((text) => {
    if (process.stderr.isTTY) {
      process.stderr.write(`\r\x1b[K${title}: ${text}`);
      pending = true;
    } else if (Date.now() - shownAt >= LOG_MS) {
      shownAt = Date.now();
      note(`${title}: ${text}`);
    }
  });
}

/** The `Progress` for code that the commands share with the provider. */
export const steps: Progress = { status: () => {}, info: note, warn: note, signal: new AbortController().signal };

export function table(rows: string[][]): string {
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const padded = (row: string[]): string[] => row.map((cell, column) => cell.padEnd(widths[column] ?? 0));
  return rows.map((row) => padded(row).join("  ").trimEnd()).join("\n");
}
