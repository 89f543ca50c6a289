import { type ChildProcess, spawn } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { stringify } from "yaml";
import { exitCode } from "../command";
import { debianPrograms, debianVersions } from "../sources/debian";
import { officialRegistry } from "../sources/official";
import { chooseSource, type Source } from "../sources/source";

type Config = Record<string, unknown>;

export interface Registry {
  /** Such as `http://127.0.0.1:41234`, or `https://...` when the configuration has `http.tls`. */
  url: string;
  stop(): Promise<void>;
}

const isMap = (value: unknown): value is Config => typeof value === "object" && !!value && !Array.isArray(value);

function merge(base: Config, changes: Config): Config {
  const merged = { ...base };
  for (const [key, value] of Object.entries(changes)) {
    const old = base[key];
    merged[key] = isMap(old) && isMap(value) ? merge(old, value) : value;
  }
  return merged;
}

async function registryPath(source: Source): Promise<string> {
  if (source === "official") return officialRegistry(debianVersions.registry);
  return join(await debianPrograms(), "usr/bin/docker-registry");
}

interface Options {
  /** Merged into its config.yml. */
  config?: Config;
  source?: Source;
  /** Another build of Distribution. */
  program?: string;
  /** Starts it elsewhere, such as on a lab's operator side. */
  launch?: (argv: string[]) => ChildProcess;
}

/** Starts an empty Distribution registry, by default on loopback. */
export async function startRegistry(options: Options = {}): Promise<Registry> {
  const program = options.program ?? (await registryPath(options.source ?? chooseSource()));
  const folder = await mkdtemp(join(tmpdir(), "airlock-registry-"));
  const defaults = {
    version: 0.1,
    log: { level: "info", accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: join(folder, "storage") }, delete: { enabled: true } },
    http: { addr: "127.0.0.1:0" },
  };
  await writeFile(join(folder, "config.yml"), stringify(merge(defaults, options.config ?? {})));

  // The signal on parent death stops the registry even when a test runner is killed.
  const argv = ["--pdeathsig", "KILL", program, "serve", join(folder, "config.yml")];
  const child =
    options.launch?.(["setpriv", ...argv]) ?? spawn("setpriv", argv, { stdio: ["ignore", "ignore", "pipe"] });
  const ended = exitCode(child).finally(() => rm(folder, { recursive: true, force: true }));

  // Its own word on where it listens cannot be mistaken for another server on that port.
  const url = await new Promise<string>((resolve, reject) => {
    let lastLines: string[] = [];
    createInterface(child.stderr as Readable).on("line", (line) => {
      lastLines = [...lastLines.slice(-20), line];
      const [, address, tls] = /listening on ([\d.]+:\d+)(, tls)?/.exec(line) ?? [];
      if (address) resolve(`${tls ? "https" : "http"}://${address}`);
    });
    ended.then((code) => reject(new Error(`the registry exited with ${code}\n${lastLines.join("\n")}`)), reject);
  });

  const stop = async () => {
    child.kill("SIGKILL");
    await ended;
  };
  return { url, stop };
}
