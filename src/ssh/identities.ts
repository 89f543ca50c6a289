import { existsSync } from "node:fs";
import { type AnyAuthMethod, utils } from "ssh2";
import { Failure } from "../spec/failure";
import { expandPath, readText } from "../spec/paths";
import { dialOf, type Host } from "./host";

const DEFAULT_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
const WINDOWS_AGENT = "\\\\.\\pipe\\openssh-ssh-agent";

export interface Identity {
  /** For messages. */
  label: string;
  method: AnyAuthMethod;
}

function keyIdentity(label: string, text: string, username: string, passphrase?: string): Identity | Failure {
  const clean = `${text.replaceAll("\r\n", "\n").trim()}\n`;
  const key = utils.parseKey(clean, passphrase);
  const refuse = (reason: string, fix: string): Failure => new Failure(`cannot use ${label}`, reason, fix);
  if (!(key instanceof Error)) {
    if (key.isPrivateKey()) return { label, method: { type: "publickey", username, key } };
    return refuse("it is a public key", "name the private key, which has no .pub in its name");
  }
  if (/passphrase/i.test(key.message)) {
    return refuse(
      passphrase ? "ssh.passphrase does not open it" : "it has a passphrase",
      "set ssh.passphrase, or use the agent",
    );
  }
  const form = /BEGIN (ENCRYPTED )?PRIVATE KEY/.test(clean)
    ? "it is in PKCS#8 form"
    : "it is not a private key in a known form";
  return refuse(form, "use a key in OpenSSH's own form; `ssh-keygen -p -f FILE` converts most");
}

/** The ways to log in, in the order to try them: those that are stated, or else what OpenSSH would try. */
export function identitiesOf(host: Host): Identity[] {
  const { privateKey, privateKeyFile, passphrase, agent } = host.ssh;
  const username = dialOf(host).user;
  const fromFile = (file: string): Identity | Failure =>
    keyIdentity(`the key ${file}`, readText(file, "the key", "correct ssh.privateKeyFile"), username, passphrase);
  const fromAgent = (socket: string): Identity => ({
    label: "the agent's keys",
    method: { type: "agent", username, agent: socket },
  });

  const stated = [
    ...(privateKey ? [keyIdentity("ssh.privateKey", privateKey, username, passphrase)] : []),
    ...(privateKeyFile ? [fromFile(privateKeyFile)] : []),
    ...(agent ? [fromAgent(agent.startsWith("~") ? expandPath(agent) : agent)] : []),
  ].map((identity) => {
    if (identity instanceof Failure) throw identity;
    return identity;
  });
  if (stated.length > 0) return stated;

  const socket = process.env.SSH_AUTH_SOCK || (process.platform === "win32" ? WINDOWS_AGENT : undefined);
  const files = DEFAULT_KEYS.filter((file) => existsSync(expandPath(file))).map(fromFile);
  const usual = [
    ...(socket ? [fromAgent(socket)] : []),
    ...files.filter((each): each is Identity => !(each instanceof Failure)),
  ];
  if (usual.length > 0) return usual;
  throw new Failure(
    "there is no key to log in with",
    "no agent runs, and ~/.ssh has no key that opens",
    "set ssh.privateKeyFile",
  );
}
