import { execFile } from "node:child_process";
import { codeOf, Failure } from "../base";

const MAX_OUTPUT_BYTES = 64 * 2 ** 20;

interface ToolOptions {
  input?: string;
  seconds?: number;
  fix?: string;
  env?: NodeJS.ProcessEnv;
}

/** Runs the first of some commands that is installed, and gives its output. `what` says what fails if it does. */
export function runTool([first, ...others]: string[][], what: string, given: ToolOptions = {}): Promise<string> {
  const { input = "", seconds = 120, fix = "correct its files or its values" } = given;
  const [program = "", ...args] = first ?? [];
  return new Promise((resolve, reject) => {
    const options = { maxBuffer: MAX_OUTPUT_BYTES, timeout: seconds * 1000, env: given.env };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const code = codeOf(error);
      if (code === "ENOENT" && others.length > 0) return resolve(runTool(others, what, given));
      if (code === "ENOENT")
        return reject(new Failure(what, `${program} is not on PATH`, "install it on this machine"));
      const limit = code ? "wrote more than 64 MiB" : error.killed && `did not end within ${seconds} s`;
      const said = stderr.replace(/^Use --debug.*/m, "").slice(-2000);
      reject(new Failure(what, limit ? `${program} ${limit}` : said, fix));
    });
    child.stdin?.on("error", () => {}).end(input);
  });
}
