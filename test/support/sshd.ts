import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { exitCode, must } from "../lab/command";
import { hostRoot } from "../lab/hosts/root";
import { eventually } from "../lab/wait";

/** Starts a program that lasts until the test ends, even if the test runner is killed. */
function background(argv: string[]): () => string {
  const child = spawn("setpriv", ["--pdeathsig", "KILL", ...argv], { stdio: ["ignore", "ignore", "pipe"] });
  const ended = exitCode(child);
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  onTestFinished(async () => {
    child.kill();
    child.stderr.destroy();
    await ended;
  });
  return () => log;
}

async function freePort(): Promise<number> {
  const server = createServer();
  await new Promise<void>((listening) => server.listen(0, "127.0.0.1", listening));
  const { port } = server.address() as AddressInfo;
  await new Promise((closed) => server.close(closed));
  return port;
}

export async function makeKey(file: string, type = "ed25519", passphrase = ""): Promise<string> {
  await must(["ssh-keygen", "-q", "-t", ...type.split(" "), "-N", passphrase, "-C", "", "-f", file]);
  return readFileSync(`${file}.pub`, "utf8");
}

/**
 * Debian's sshd on loopback, with the users `root` and `ops`. It runs in the lab's read-only system, so this machine
 * needs no server and no accounts. `folder` holds its `host` key, `authorized_keys`, the CAs in `user_cas`,
 * and any `shadow` file.
 */
export async function sshd(folder: string, ...settings: string[]) {
  const [root, port, hostKey] = await Promise.all([hostRoot(), freePort(), makeKey(join(folder, "host"))]);
  const config = [
    ...settings,
    ...[`ListenAddress 127.0.0.1:${port}`, "HostKey /mnt/host", "PidFile none", "LogLevel VERBOSE", "StrictModes no"],
    ...["AuthorizedKeysFile /mnt/authorized_keys", "TrustedUserCAKeys /mnt/user_cas", "PasswordAuthentication no"],
  ];
  writeFileSync(join(folder, "sshd_config"), config.join("\n"));
  const script = `chmod 755 "$2"; mount --bind -o ro "$1" "$1"; mount --bind "$2" "$1/mnt"; mount --rbind /dev "$1/dev"
    [ ! -f "$2/shadow" ] || mount --bind "$2/shadow" "$1/etc/shadow"
    mount -t tmpfs none "$1/run"; mkdir -m 755 "$1/run/sshd"; exec chroot "$1" /usr/sbin/sshd -Def /mnt/sshd_config`;
  const log = background(["unshare", "--mount", "sh", "-ec", script, "sh", root, folder]);
  await eventually("sshd", 10, () => {
    if (!log().includes("Server listening")) throw new Error(log());
  });
  return { port, hostKey, log };
}

/** A real ssh-agent that holds these keys, and the certificates beside them. Gives its socket. */
export async function sshAgent(socket: string, ...keys: string[]): Promise<string> {
  background(["ssh-agent", "-D", "-a", socket]);
  await eventually("the agent", 10, () => must(["ssh-add", ...keys], { env: { SSH_AUTH_SOCK: socket } }));
  return socket;
}
