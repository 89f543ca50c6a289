import { createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { basename } from "node:path";
import { pipeline } from "node:stream/promises";
import { codeOf, Failure } from "../base";

/** Adds the path, which the system's message for a failed write lacks. */
export function diskFailure(error: unknown, path: string): unknown {
  const code = codeOf(error);
  if (code === "EFBIG")
    return new Failure(`cannot write ${path}`, "it is too large for that file system", "use `airlock bundle split`");
  if (code !== "ENOSPC" && code !== "EDQUOT") return error;
  return new Failure(`cannot write ${path}`, "the disk is full", "free some space, and run the command again");
}

const FOLDER_FAULTS: Record<string, string> = {
  ENOENT: "its folder does not exist",
  ENOTDIR: "its folder is a file",
  EACCES: "you may not write in its folder",
  EPERM: "you may not write in its folder",
  EROFS: "its disk is read-only",
};

/** Replaces a file in one step, so that an interrupted run leaves the old one. */
export async function writeWhole(
  file: string,
  content: string | Buffer | AsyncIterable<Buffer>,
  mode?: number,
): Promise<void> {
  const draft = `${file}.new`;
  // Flushed, since the disk may be a USB stick that is unplugged next.
  const output = createWriteStream(draft, { mode, flush: true });
  const closed = new Promise<void>((resolve) => output.once("close", resolve));
  try {
    const bytes = typeof content === "string" || Buffer.isBuffer(content) ? [content] : content;
    await pipeline(bytes, output);
    await rename(draft, file);
  } catch (error) {
    // The content's source may fail with the same codes.
    const fault =
      (error as NodeJS.ErrnoException).path?.endsWith(basename(draft)) && FOLDER_FAULTS[codeOf(error) ?? ""];
    // The source may have failed while the draft was still being created.
    output.destroy();
    await closed;
    // Where the draft could not be made, removing it fails too.
    await rm(draft, { force: true }).catch(() => {});
    if (fault) throw new Failure(`cannot write ${file}`, fault, "correct that, or name another place");
    throw diskFailure(error, file);
  }
}
