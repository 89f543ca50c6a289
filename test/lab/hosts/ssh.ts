import { readFile } from "node:fs/promises";
import { must } from "../command";

/** Writes a key pair and gives the public half. */
export async function createKey(file: string): Promise<string> {
  await must(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "airlock-lab", "-f", file]);
  return readFile(`${file}.pub`, "utf8");
}

/** An ssh command line that uses the lab's files and none of the user's. */
export function sshAsRoot(
  address: string,
  files: { privateKeyFile: string; knownHostsFile: string },
  seconds = 5,
): string[] {
  const options = {
    BatchMode: "yes",
    ConnectTimeout: seconds,
    GlobalKnownHostsFile: "/dev/null",
    IdentitiesOnly: "yes",
    IdentityFile: `"${files.privateKeyFile}"`,
    // The default exchange costs a noticeable share of each short command.
    KexAlgorithms: "curve25519-sha256",
    LogLevel: "ERROR",
    // A power cut closes no connection.
    ServerAliveInterval: seconds,
    StrictHostKeyChecking: "yes",
    UserKnownHostsFile: `"${files.knownHostsFile}"`,
  };
  const flags = Object.entries(options).flatMap(([name, value]) => ["-o", `${name}=${value}`]);
  return ["ssh", "-F", "/dev/null", ...flags, "--", `root@${address}`];
}
