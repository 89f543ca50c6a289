import { execFile, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { codeOf, Failure, jsonIn, lastLines } from "../base";

export const OFFLINE = { PULUMI_SKIP_UPDATE_CHECK: "true", PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true" };

const PREVIEW_MS = 600_000;

export const onStack = (stack?: string): string[] => (stack ? [`--stack=${stack}`] : []);

/** Runs a short Pulumi command without prompts, and returns its output. */
export function askPulumi(args: string[], cwd: string, more: NodeJS.ProcessEnv = process.env): string {
  const options = { cwd, env: { ...OFFLINE, ...more }, encoding: "utf8", maxBuffer: 2 ** 30 } as const;
  const { status, stdout, stderr, error } = spawnSync("pulumi", ["--non-interactive", ...args], options);
  if (status === 0) return stdout;
  const cause = codeOf(error) === "ENOENT" ? "pulumi is not on PATH" : (error?.message ?? lastLines(stderr, 3));
  throw new Failure(`pulumi ${args.slice(0, 2).join(" ")} failed`, cause);
}

/** With its output on the terminal. Tells whether it succeeded. */
export async function pulumiUp({ cwd, stack }: { cwd: string; stack?: string }): Promise<boolean> {
  const args = ["up", "--yes", "--skip-preview", `--cwd=${cwd}`, ...onStack(stack)];
  const child = spawn("pulumi", args, { env: { ...OFFLINE, ...process.env }, stdio: "inherit" });
  return (await once(child, "close").catch(() => [1]))[0] === 0;
}

/** What `pulumi preview --json` prints. */
export interface Preview {
  steps?: { op: string; urn: string; diffReasons?: string[] }[];
  diagnostics?: { severity: string; message: string }[];
}

/** Previews only these resources. A preview that fails has the steps up to its failure. */
export function previewOf(urns: string[], { cwd, stack }: { cwd: string; stack?: string }): Promise<Preview> {
  const targets = urns.map((urn) => `--target=${urn}`);
  const args = ["--non-interactive", "preview", "--json", "--show-sames", ...targets, ...onStack(stack)];
  const options = { cwd, env: { ...OFFLINE, ...process.env }, maxBuffer: 2 ** 30, timeout: PREVIEW_MS };
  return new Promise((resolve) =>
    execFile("pulumi", args, options, (_error, stdout, stderr) => {
      const message = lastLines(stderr, 3) || "it gave no answer in time";
      resolve((jsonIn(stdout) as Preview | undefined) ?? { diagnostics: [{ severity: "error", message }] });
    }),
  );
}
