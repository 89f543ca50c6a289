import { Client, type ClientErrorExtensions } from "ssh2";
import { codeOf, Failure } from "../spec/failure";
import { dialOf, type Host, Unreachable } from "./host";
import { hostKeyCheck } from "./host-key";
import { identitiesOf } from "./identities";

const CAUSES: Record<string, string> = {
  ECONNREFUSED: "the connection was refused, so nothing listens on that port",
  EHOSTUNREACH: "no machine answers at that address",
  ENETUNREACH: "this machine has no route to that address",
  ENOTFOUND: "the name does not resolve",
};

/** Logs in once, with the host's key verified. */
export async function dial(target: Host): Promise<Client> {
  try {
    return await logIn(target);
  } catch (error) {
    if (error instanceof Unreachable || !(error instanceof Failure)) throw error;
    throw new Unreachable(`${target.name}: ${error.what}`, error.reason ?? "", error.fix ?? "");
  }
}

function logIn(target: Host): Promise<Client> {
  const { host, port, user } = dialOf(target);
  const seconds = target.ssh.connectTimeout ?? 10;
  const identities = identitiesOf(target);
  const check = hostKeyCheck(target);
  const client = new Client();
  let keyRefusal: Unreachable | undefined;
  let agentTrouble = "";

  const explain = (error: Error & ClientErrorExtensions): Unreachable => {
    if (keyRefusal) return keyRefusal;
    if (error.level === "client-authentication") {
      return new Unreachable(
        `${target.name}: the login as ${user} at ${host} was refused`,
        `the server did not accept ${identities.map(({ label }) => label).join(" or ")}${agentTrouble}`,
        `check ssh.user, and that the public key is in that user's ~/.ssh/authorized_keys`,
      );
    }
    const cause =
      error.level === "client-timeout" ? `no SSH server answered within ${seconds} s` : CAUSES[codeOf(error) ?? ""];
    const fix = "check the address and the port, and that the machine is on and runs sshd";
    return new Unreachable(`${target.name}: cannot reach ${host} on port ${port}`, cause ?? error.message, fix, true);
  };

  return new Promise((resolve, reject) => {
    client.on("ready", () => resolve(client.setNoDelay(true)));
    client.on("close", () => reject(explain(new Error("the server closed the connection"))));
    client.on("error", (error) => {
      // ssh2 goes on to the next identity after this one.
      if (error.level === "agent") agentTrouble = ` (the agent: ${error.message})`;
      else {
        reject(explain(error));
        client.destroy();
      }
    });
    client.connect({
      host,
      port,
      username: user,
      authHandler: identities.map(({ method }) => method),
      algorithms: { serverHostKey: check.algorithms },
      hostVerifier: (key: Buffer): boolean => {
        keyRefusal = check.refusal(key);
        return keyRefusal === undefined;
      },
      readyTimeout: seconds * 1000,
      keepaliveInterval: 10_000,
      keepaliveCountMax: 3,
    });
  });
}
