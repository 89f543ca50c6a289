import type { Client } from "ssh2";
import { fingerprint, memo } from "../base";
import { isRetryable } from "./host";
import type { Target } from "./target";

/** One login to each jump host carries all that lies behind it. */
const jumps = new Map<string, Promise<Client>>();

export function jumpTo(target: Target, logIn: (target: Target) => Promise<Client>): Promise<Client> {
  const key = fingerprint(target);
  return memo(jumps, key, () => {
    const login = logIn(target);
    login
      .then((client) => client.once("close", () => jumps.delete(key)))
      .catch((error) => isRetryable(error) && jumps.delete(key));
    return login;
  });
}

export async function closeJumps(): Promise<void> {
  for (const login of jumps.values()) (await login.catch(() => undefined))?.end();
}
