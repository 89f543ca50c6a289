import { spawn } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, expandPath, inScratchFolder, lastLines, messageOf } from "../../base";
import { buildReport, type Message, type Report, type ReviewLine } from "../../review/report";
import { HASH_BLOBS, REVIEW_FILE, REVIEW_KEY } from "../../run/environment";
import { OFFLINE, onStack } from "../pulumi";

export interface ReviewOptions {
  /** The stack to review. The default is the one that is selected. */
  stack?: string;
  /** The folder of the Pulumi project. The default is the current one. */
  cwd?: string;
  /** The file with the private key of `drift.reviewerKey`, to log in as the user `airlock-review`. */
  key?: string;
  /** Also downloads and hashes every blob in the mirror. */
  hashBlobs?: boolean;
  /** More environment variables for `pulumi`, such as `PULUMI_CONFIG_PASSPHRASE`. */
  env?: Record<string, string>;
}

function unknown(subject: string, found: string, fix: string): Message {
  return { entry: { node: "pulumi", status: "unknown", subject, found, wanted: "", fix } };
}

/** Returns Pulumi's output if it failed. */
function preview({ stack, cwd, key, hashBlobs, env: own }: ReviewOptions, file: string): Promise<string | undefined> {
  const args = ["preview", "--non-interactive", "--color=never", ...onStack(stack), ...(cwd ? [`--cwd=${cwd}`] : [])];
  const env = {
    ...OFFLINE,
    ...process.env,
    ...own,
    [REVIEW_FILE]: file,
    [REVIEW_KEY]: key && expandPath(key),
    ...(hashBlobs && { [HASH_BLOBS]: "1" }),
  };
  return new Promise((resolve) => {
    const child = spawn("pulumi", args, { env, stdio: ["ignore", "pipe", "pipe"] });
    let said = "";
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding("utf8").on("data", (text: string) => {
        said = (said + text).slice(-(2 ** 16));
      });
    child.on("error", (error) =>
      resolve(codeOf(error) === "ENOENT" ? "error: pulumi is not on PATH" : messageOf(error)),
    );
    child.on("close", (code) =>
      resolve(code === 0 ? undefined : said.slice(Math.max(0, said.lastIndexOf("Diagnostics:")))),
    );
  });
}

/** `note` gets the end of Pulumi's output if the preview fails. */
export function reviewByPreview(flags: ReviewOptions, note: (text: string) => void = () => {}): Promise<Report> {
  return inScratchFolder(async (folder) => {
    const file = join(folder, "review");
    await writeFile(file, "");
    const failure = await preview(flags, file);
    const messages = (await readFile(file, "utf8"))
      .split("\n")
      .flatMap((line) => (line ? (JSON.parse(line) as ReviewLine) : []));
    if (failure !== undefined) {
      note(lastLines(failure, 40));
      const cause = /error: (.*)/.exec(failure)?.[1] ?? lastLines(failure, 1);
      messages.push(unknown("the preview failed", cause, "run pulumi preview, which says more"));
    } else if (!messages.some((each) => "row" in each))
      messages.push(
        unknown("nothing was reviewed", "this stack has built nothing with Airlock", "name another with --stack"),
      );
    return buildReport(messages, new Date());
  });
}
