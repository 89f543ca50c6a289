import { spawn } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, expandPath, inScratchFolder, lastLines, messageOf } from "../base";
import { renderHtml } from "../review/html";
import { renderMarkdown } from "../review/markdown";
import { buildReport, type Message, type Report } from "../review/report";
import { renderText } from "../review/text";
import { HASH_BLOBS, REVIEW_FILE, REVIEW_KEY } from "../run/environment";
import { OFFLINE, onStack } from "./pulumi";
import { note } from "./terminal";

interface DriftFlags {
  format: keyof typeof RENDERERS;
  failOn: "drift" | "warning";
  stack?: string;
  cwd?: string;
  key?: string;
  out?: string;
  hashBlobs?: boolean;
}

const RENDERERS = {
  text: renderText,
  json: (report: Report): string => JSON.stringify(report, null, 2),
  markdown: renderMarkdown,
  html: renderHtml,
};

function unknown(subject: string, found: string, fix: string): Message {
  return { entry: { node: "pulumi", status: "unknown", subject, found, wanted: "", fix } };
}

/** Returns Pulumi's output if it failed. */
function preview({ stack, cwd, key, hashBlobs }: DriftFlags, file: string): Promise<string | undefined> {
  const args = ["preview", "--non-interactive", "--color=never", ...onStack(stack), ...(cwd ? [`--cwd=${cwd}`] : [])];
  const env = {
    ...OFFLINE,
    ...process.env,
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

function review(flags: DriftFlags): Promise<Report> {
  return inScratchFolder(async (folder) => {
    const file = join(folder, "review");
    await writeFile(file, "");
    const failure = await preview(flags, file);
    const messages = (await readFile(file, "utf8"))
      .split("\n")
      .flatMap((line) => (line ? (JSON.parse(line) as Message) : []));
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

export async function drift(flags: DriftFlags): Promise<void> {
  const report = await review(flags);
  const { FORCE_COLOR, NO_COLOR } = process.env;
  const coloured = !flags.out && !NO_COLOR && (process.stdout.isTTY || Number(FORCE_COLOR) > 0);
  const text = `${RENDERERS[flags.format](report, coloured)}\n`;
  if (flags.out) await writeFile(flags.out, text);
  else process.stdout.write(text);
  const warned =
    flags.failOn === "warning" && report.findings.some(({ status }) => status === "warning" || status === "pending");
  process.exitCode = { unknown: 1, drift: 2, clean: warned ? 2 : 0 }[report.result];
}
