import { execFile } from "node:child_process";
import pLimit from "p-limit";
import { codeOf, Failure, lastLines } from "../../base";

/** A `Match exec` may fetch a certificate, or wait for a sign-in. */
const SECONDS = 60;
const running = pLimit(8);

/** What `ssh -G` printed. */
export interface Answer {
  /** Each keyword in lower case, with the text of each of its lines. */
  values: Map<string, string[]>;
  /** The config files that it read. */
  files: string[];
  /** Whether it read them a second time, as `Match final` and `CanonicalizeHostname` make it do. */
  readTwice: boolean;
}

/** This machine has no `ssh` that starts. */
export class NoSsh extends Failure {}

const SKIP = "or set ssh.configFile: none, and state the settings under ssh";
const FIXES: [RegExp, string][] = [
  [/Bad owner or permissions/, "make the file your own, and run chmod 600 on it"],
  [/\\357\\273\\277|\\377\\376|\\376\\377|\ufeff/, "save that file as UTF-8 with no byte order mark"],
];

function parse(stdout: string, stderr: string): Answer {
  const values = new Map<string, string[]>();
  for (const [, key = "", value = ""] of stdout.matchAll(/^(\w+) (.*)$/gm))
    values.set(key, [...(values.get(key) ?? []), value]);
  return {
    values,
    files: [...stderr.matchAll(/^debug1: Reading configuration data (.*)$/gm)].map(([, file = ""]) => file),
    readTwice: /^debug1: re-(parsing|reading) configuration/im.test(stderr),
  };
}

function failureOf(error: Error & { killed?: boolean }, stderr: string, alias: string): Failure {
  const what = `cannot read the SSH config for ${alias}`;
  if (/^E(NOENT|ACCES)$/.test(codeOf(error) ?? ""))
    return new NoSsh(what, "ssh reads it for Airlock, and is not on PATH", `install the OpenSSH client, ${SKIP}`);
  if (codeOf(error)) return new Failure(what, `ssh did not run: ${codeOf(error)}`, `try again, ${SKIP}`);
  if (error.killed)
    return new Failure(
      what,
      `ssh -G did not finish within ${SECONDS} s`,
      `check its Match exec and CanonicalizeHostname lines, ${SKIP}`,
    );
  // Its debug lines quote commands from the config, which may hold a token.
  const said = lastLines(stderr.replace(/^(debug\d: |OpenSSH_).*\r?\n/gm, "").replaceAll("\r", ""), 5);
  if (/No user exists for uid/.test(said)) return new NoSsh(what, `ssh says: ${said}`, `add that user, ${SKIP}`);
  const fix = FIXES.find(([sign]) => sign.test(said))?.[1] ?? `correct it until \`ssh -G ${alias}\` works`;
  return new Failure(what, `ssh says: ${said || "nothing, and fails"}`, `${fix}, ${SKIP}`);
}

/** Has the user's own `ssh` print its settings for a host. It connects to nothing. */
export function askSsh(flags: string[], alias: string): Promise<Answer> {
  const options = { timeout: SECONDS * 1000, killSignal: "SIGKILL", windowsHide: true } as const;
  return running(
    () =>
      new Promise<Answer>((resolve, reject) => {
        execFile("ssh", ["-G", "-T", "-v", ...flags, "--", alias], options, (error, stdout, stderr) =>
          error ? reject(failureOf(error, stderr, alias)) : resolve(parse(stdout, stderr)),
        ).stdin?.end();
      }),
  );
}
