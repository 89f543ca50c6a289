import { type ChildProcess, spawn } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { constants as os } from "node:os";
import { delimiter, join } from "node:path";

export interface Result {
  /** 128 plus the signal's number when a signal ended the command, as in a shell. */
  code: number;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  input?: string | Buffer;
}

export function exitCode(child: ChildProcess): Promise<number> {
  return new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (code, signal) => resolve(code ?? 128 + (signal ? os.signals[signal] : 0)));
  });
}

export async function collect(child: ChildProcess, input?: string | Buffer): Promise<Result> {
  let stdout = "";
  let stderr = "";
  child.stdout?.setEncoding("utf8").on("data", (text) => (stdout += text));
  child.stderr?.setEncoding("utf8").on("data", (text) => (stderr += text));
  // A command may exit without reading its input; its exit code tells the story.
  child.stdin?.on("error", () => {}).end(input);
  const code = await exitCode(child);
  return { code, stdout, stderr };
}

/** Runs a command on this machine. `env` adds to the current environment. */
export function run([command = "", ...args]: string[], { cwd, env, input }: RunOptions = {}): Promise<Result> {
  return collect(spawn(command, args, { cwd, env: { ...process.env, ...env } }), input);
}

/** Gives a successful command's output, and throws for any other. */
export function outputOf(argv: string[], { code, stdout, stderr }: Result): string {
  if (code === 0) return stdout;
  throw new Error(`${argv.join(" ")} exited with ${code}\n${stdout.slice(-2000)}${stderr.slice(-4000)}`.trim());
}

export async function must(argv: string[], options?: RunOptions): Promise<string> {
  return outputOf(argv, await run(argv, options));
}

export function onPath(program: string, path = process.env.PATH ?? ""): string | undefined {
  const candidates = path.split(delimiter).map((folder) => join(folder, program));
  return candidates.find((path) => {
    try {
      accessSync(path, constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}
