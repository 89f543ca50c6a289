import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { codeOf, expandPath, Failure, isTree, jsonIn, type Login, readText, valueAt } from "../../base";

/** Docker's user name for a password that is an OAuth refresh token. */
export const TOKEN_USER = "<token>";
const HUB = "https://index.docker.io/v1/";
const HELPER_MS = 60_000;

/** Entries are filed under a host or under a URL, and Docker Hub has several names. */
function hostIn(key: string): string {
  const host = key.replace(/^https?:\/\//, "").replace(/\/.*/, "");
  return host.toLowerCase().replace(/^(index|registry-1)\.docker\.io$/, "docker.io");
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

/** The login that `docker login` stored for a registry, in its file or with a credential helper. */
export async function dockerLogin(registry: string): Promise<Login | undefined> {
  const file = join(expandPath(process.env.DOCKER_CONFIG || "~/.docker"), "config.json");
  if (!existsSync(file)) return undefined;
  const config = jsonIn(readText(file, "Docker's credential file").trim() || "{}");
  if (config === undefined)
    throw new Failure(`cannot read ${file}`, "it is not valid JSON", "correct it, or run `docker login` again");
  const host = hostIn(registry);
  const entryIn = (table: string): unknown => {
    const entries = valueAt(config, [table]);
    return Object.entries(isTree(entries) ? entries : {}).find(([key]) => hostIn(key) === host)?.[1];
  };
  const entry = entryIn("auths");
  // `credsStore` is asked only for hosts that `docker login` has listed, so a missing helper blocks no anonymous pull.
  const helper = entryIn("credHelpers") ?? (entry !== undefined && valueAt(config, ["credsStore"]));
  const stored = typeof helper === "string" && helper !== "" ? await fromHelper(helper, host, file) : undefined;
  if (stored) return stored;
  const field = (name: string): string => String(valueAt(entry, [name]) ?? "");
  if (field("identitytoken")) return { username: TOKEN_USER, password: field("identitytoken") };
  const [, username = field("username"), password = field("password")] =
    /^([^:]*):(.*)$/s.exec(Buffer.from(field("auth"), "base64").toString()) ?? [];
  return username && password ? { username, password } : undefined;
}
