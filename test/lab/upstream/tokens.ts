import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { createCa, type KeyPair } from "../../../src/resources/mirror/certificates";

export const reader = { username: "reader", password: "it's a $pull" };
export const writer = { username: "writer", password: "push-canary" };

interface Options {
  host?: string;
  tls?: KeyPair;
  /** How long a token lasts. */
  seconds?: number;
  launch?: (argv: string[], env: Record<string, string>) => ChildProcess;
}

/** Starts a token service, and gives the `auth` table of a registry that trusts it. */
export async function startTokenService(folder: string, { launch, ...options }: Options = {}) {
  const signer = await createCa();
  const users = {
    reader: { password: reader.password, may: ["pull"] },
    writer: { password: writer.password, may: ["pull", "push", "delete", "*"] },
  };
  const env = { TOKEN_SERVICE: JSON.stringify({ host: "127.0.0.1", seconds: 300, signer, users, ...options }) };
  const argv = ["--pdeathsig", "KILL", process.execPath, join(__dirname, "token-service.js")];
  const child = launch?.(["setpriv", ...argv], env) ?? spawn("setpriv", argv, { env: { ...process.env, ...env } });
  const realm = String(await once(child.stdout as Readable, "data")).trim();
  const rootcertbundle = join(folder, "token-signer.crt");
  await writeFile(rootcertbundle, signer.certificate);
  return { auth: { token: { realm, service: "lab", issuer: "lab", rootcertbundle } }, stop: () => void child.kill() };
}
