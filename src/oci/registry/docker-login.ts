import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import {
  codeOf,
  expandPath,
  Failure,
  isTree,
  jsonIn,
  type Login,
  memo,
  onFailure,
  readText,
  valueAt,
} from "../../base";

/** Docker's user name for a password that is an OAuth refresh token. */
export const TOKEN_USER = "<token>";
const HUB = "https://index.docker.io/v1/";
const HELPER_MS = 60_000;

interface Place {
  host: string;
  /** Empty for the whole registry. */
  path: string;
}

/** Entries are filed under a host, a host with a path, or the URL of the API. Docker Hub has several names. */
function placeOf(key: string): Place {
  const [host = "", ...parts] = key.replace(/^https?:\/\//, "").split("/");
  return {
    host: host.toLowerCase().replace(/^(index|registry-1)\.docker\.io$/, "docker.io"),
    path: parts
      .filter(Boolean)
      .join("/")
      .replace(/^v[12]$/, ""),
  };
}

interface Entry extends Place {
  key: string;
  value: unknown;
}

function entriesFor(host: string, table: unknown): Entry[] {
  return Object.entries(isTree(table) ? table : {})
    .map(([key, value]) => ({ key, value, ...placeOf(key) }))
    .filter((entry) => entry.host === host);
}

/** The one with the longest path that holds the repository. Among equals, the first in the file. */
function entryFor(path: string, entries: Entry[]): Entry | undefined {
  const holding = entries.filter((entry) => entry.path === "" || `${path}/`.startsWith(`${entry.path}/`));
  return holding.sort((a, b) => b.path.length - a.path.length)[0];
}

function loginIn(entry?: Entry): Login | undefined {
  const field = (name: string): string => String(valueAt(entry?.value, [name]) ?? "");
  if (field("identitytoken")) return { username: TOKEN_USER, password: field("identitytoken") };
  const [, username = field("username"), password = field("password")] =
    /^([^:]*):(.*)$/s.exec(Buffer.from(field("auth"), "base64").toString()) ?? [];
  return username && password ? { username, password } : undefined;
}

async function fromHelper(helper: string, host: string, file: string): Promise<Login | undefined> {
  const program = `docker-credential-${helper}`;
  const refuse = (reason: string): Failure =>
    new Failure(
      `${program} gave no credentials for ${host}`,
      reason,
      `fix the credential helper, or remove it from ${file}`,
    );
  if (!/^[\w.-]+$/.test(helper)) throw refuse("that is not a valid command name");
  const printed = await new Promise<string | undefined>((resolve, reject) => {
    const child = execFile(program, ["get"], { timeout: HELPER_MS }, (error, stdout, stderr) => {
      if (!error) resolve(stdout);
      else if (/credentials not found/i.test(stdout + stderr)) resolve(undefined);
      else
        reject(
          refuse(codeOf(error) === "ENOENT" ? "it is not on PATH" : `it ended with ${error.code ?? error.signal}`),
        );
    });
    child.stdin?.on("error", () => {}).end(host === "docker.io" ? HUB : host);
  });
  const answer = printed && jsonIn(printed);
  if (printed && answer === undefined) throw refuse("its answer is not JSON");
  const [username, password] = [valueAt(answer, ["Username"]), valueAt(answer, ["Secret"])];
  return typeof username === "string" && typeof password === "string" && password ? { username, password } : undefined;
}

function readConfig(file: string): unknown {
  const config = existsSync(file) ? jsonIn(readText(file, "Docker's credential file").trim() || "{}") : {};
  if (config !== undefined) return config;
  throw new Failure(`cannot read ${file}`, "it is not valid JSON", "correct it, or run `docker login` again");
}

/** A store that does not work must not block a pull which needs no login. */
function goOnWithout(failure: Failure): undefined {
  process.stderr.write(`warning: ${failure.summary}; going on without them\n`);
  return undefined;
}

/** Finds the login for each repository of a registry, as `docker login` or a tool like it has stored it. */
export function dockerLogins(
  registry: string,
  ifStoreFails: (failure: Failure) => undefined = goOnWithout,
): (path: string) => Promise<Login | undefined> {
  const { host } = placeOf(registry);
  // A helper may ask the user to unlock a keychain.
  const answers = new Map<string, Promise<Login | undefined>>();
  return async (path) => {
    const file = join(expandPath(process.env.DOCKER_CONFIG || "~/.docker"), "config.json");
    const config = readConfig(file);
    const entries = entriesFor(host, valueAt(config, ["auths"]));
    const own = entryFor(path, entries);
    const helpers = entriesFor(host, valueAt(config, ["credHelpers"]));
    const named = entryFor(path, helpers) ?? helpers[0];
    const helper = named?.value ?? valueAt(config, ["credsStore"]);
    const stored = async (server: string): Promise<Login | undefined> => {
      if (typeof helper !== "string" || helper === "") return undefined;
      return memo(answers, `${helper} ${server}`, () => {
        const answer = fromHelper(helper, server, file);
        return named || entries.length > 0 ? answer : answer.catch(onFailure(ifStoreFails));
      });
    };
    const forPath = own?.path ? (loginIn(own) ?? (await stored(own.key))) : undefined;
    // Docker ignores the path of an entry, so one for another path is better than none.
    const forHost = entryFor("", entries) ?? entries[0];
    return forPath ?? (await stored(host)) ?? loginIn(forHost);
  };
}

/** The login for a mirror's URL, where one is required. */
export function dockerLogin(url: string): Promise<Login | undefined> {
  const { host, pathname } = new URL(url);
  return dockerLogins(host, (failure) => {
    throw failure;
  })(pathname.slice(1));
}
