import type { AnyAuthMethod, KeyboardInteractiveAuthMethod } from "ssh2";
import { expandPath, Failure, pathExists, readText } from "../base";
import { readKey } from "./keys";
import type { Target } from "./target";

const DEFAULT_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
const WINDOWS_AGENT = "\\\\.\\pipe\\openssh-ssh-agent";

export interface Identity {
  /** For messages. */
  label: string;
  method: AnyAuthMethod;
}

function passwordIdentities(username: string, password: string): Identity[] {
  const prompt: KeyboardInteractiveAuthMethod["prompt"] = (_name, _text, _language, prompts, answer) =>
    answer(prompts.map(() => password));
  return [
    { label: "the password", method: { type: "password", username, password } },
    { label: "the password", method: { type: "keyboard-interactive", username, prompt } },
  ];
}

/** The ways to log in, in the order to try them: those that are stated, or else what OpenSSH would try. */
export function identitiesOf(target: Target): Identity[] {
  const { privateKey, privateKeyFile, passphrase, password, agent, user: username } = target;
  const fromText = (label: string, text: string): Identity | Failure => {
    const key = readKey(label, text, passphrase);
    return key instanceof Failure ? key : { label, method: { type: "publickey", username, key } };
  };
  const fromFile = (file: string): Identity | Failure =>
    fromText(`the key ${file}`, readText(file, "the key", "correct ssh.privateKeyFile"));
  const fromAgent = (socket: string): Identity => ({
    label: "the agent's keys",
    method: { type: "agent", username, agent: socket.startsWith("~") ? expandPath(socket) : socket },
  });

  const stated = [
    ...(privateKey ? [fromText("ssh.privateKey", privateKey)] : []),
    ...(privateKeyFile ? [fromFile(privateKeyFile)] : []),
    ...(agent ? [fromAgent(agent)] : []),
    ...(password ? passwordIdentities(username, password) : []),
  ].map((identity) => {
    if (identity instanceof Failure) throw identity;
    return identity;
  });
  if (stated.length > 0) return stated;

  const socket = target.usualAgent ?? (process.env.SSH_AUTH_SOCK || (process.platform === "win32" && WINDOWS_AGENT));
  const files = (target.usualKeys ?? DEFAULT_KEYS).filter(pathExists).map(fromFile);
  const opened = files.filter((each): each is Identity => !(each instanceof Failure));
  const held = socket ? [fromAgent(socket)] : [];
  // A key that the config names goes first, since a full agent can use up sshd's six tries.
  const usual = target.usualKeys ? [...opened, ...held] : [...held, ...opened];
  if (usual.length > 0) return usual;
  throw (
    files[0] ??
    new Failure(
      "there is no key to log in with",
      "no agent runs, and ~/.ssh has no key",
      "set ssh.privateKeyFile or ssh.password",
    )
  );
}
