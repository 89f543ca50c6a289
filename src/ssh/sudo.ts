import type { ClientChannel } from "ssh2";
import { messageOf } from "../base";
import { within } from "./deadline";
import { connectionLost, type Host, Unreachable } from "./host";
import { abandon } from "./logins";

/** What goes before a command, and before its input, to run it as root. */
export interface Elevation {
  command: string;
  input: string;
}

const WRONG_PASSWORD = /incorrect (password|authentication)|try again|authentication failed/i;
/** What a command prints first, to show that sudo has let it start. */
export const ELEVATED = "airlock-elevated";

/** Tells apart the ways in which sudo refuses. */
export function sudoFailure(name: string, user: string, said: string): Unreachable {
  const fixes: [RegExp, string][] = [
    [/must have a tty/, `add "Defaults:${user} !requiretty" to sudoers; binary data cannot go through a terminal`],
    [/password (is )?expired|account locked/i, `renew the password of ${user} there, or unlock the account`],
    [WRONG_PASSWORD, "correct ssh.sudoPassword"],
    [
      /not in the sudoers|not allowed|may not run|I can't do that/,
      `log in as root, or add "${user} ALL=(ALL) ALL" to sudoers`,
    ],
    [/(password|interactive authentication|interaction) is required/i, "set ssh.sudoPassword"],
    [/sudo: .*not found|Unknown command.*sudo/i, "install sudo there, or log in as root"],
  ];
  const fix = fixes.find(([pattern]) => pattern.test(said))?.[1] ?? `give ${user} a working shell`;
  const reason = said.trim().split("\n").slice(-3).join("\n").slice(0, 600) || "the login ended with no message";
  return new Unreachable(`${name}: ${user} cannot run commands as root`, reason, fix);
}

interface Trial {
  works: boolean;
  said: string;
}

function outcomeOf(channel: ClientChannel, name: string, hear?: (said: string) => void): Promise<Trial> {
  return new Promise((resolve, reject) => {
    let said = "";
    channel.stderr.on("data", (chunk: Buffer) => {
      said = (said + chunk).slice(-2000);
      hear?.(said);
    });
    channel
      .on("error", (error: Error) => reject(connectionLost(name, messageOf(error))))
      .on("close", (code?: number | null, signal?: string) =>
        typeof code === "number" || signal
          ? resolve({ works: code === 0, said })
          : reject(connectionLost(name, "it closed while sudo ran")),
      );
  });
}

/** A password is tried alone and once. Sent ahead of a script, a wrong one would make each line a guess and lock the account. */
export async function elevationFor(
  open: (command: string) => Promise<ClientChannel>,
  user: string,
  { name, ssh }: Host,
  seconds: number,
): Promise<Elevation> {
  const tryOut = async ({ command, input }: Elevation): Promise<Trial> => {
    const channel = await open(`${command}sh -c true`);
    return within(seconds, outcomeOf(channel.resume().end(input), name), () => {
      abandon(channel);
      return new Unreachable(
        `${name}: ${user} cannot run commands as root`,
        `sudo did not answer within ${seconds} s`,
        `run \`sudo true\` there as ${user}, and see what it or the login script waits for, such as DNS or LDAP`,
        // A password that got no answer may have been wrong, and is not sent again.
        input === "",
      );
    });
  };
  if (user === "root") return { command: "", input: "" };
  const password = ssh.sudoPassword ?? ssh.password;
  const free = { command: "sudo -n ", input: "" };
  if (password === undefined || (await tryOut({ command: "sudo -k -n ", input: "" })).works) return free;
  // With -k it asks every time, so the password never reaches the command.
  const asking = { command: "sudo -k -S -p '' ", input: `${password}\n` };
  const { works, said } = await tryOut(asking);
  if (works) return asking;
  throw sudoFailure(name, user, said);
}

/** Sends the password, and nothing more until the command runs: sudo-rs swallows what it reads along with a password. */
export function sendPassword(
  channel: ClientChannel,
  { input }: Elevation,
  user: string,
  name: string,
  seconds: number,
): Promise<void> {
  const started = new Promise<void>((resolve, reject) => {
    let printed = "";
    const hasStarted = (): boolean => printed.includes(`${ELEVATED}\n`);
    const watch = (chunk: Buffer): void => {
      printed = printed.slice(-ELEVATED.length) + chunk;
      if (!hasStarted()) return;
      channel.off("data", watch);
      resolve();
    };
    const hear = (said: string): void => {
      // It would wait for another guess.
      if (!hasStarted() && WRONG_PASSWORD.test(said)) channel.end();
    };
    outcomeOf(channel, name, hear).then(({ said }) => reject(sudoFailure(name, user, said)), reject);
    channel.on("data", watch).write(input);
  });
  return within(seconds, started, () => {
    abandon(channel);
    return connectionLost(name, `sudo did not start a command within ${seconds} s`);
  });
}
