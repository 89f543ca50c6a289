import { type AnyAuthMethod, type Client, type KeyboardInteractiveAuthMethod, utils } from "ssh2";
import { Failure, messageOf, pathExists } from "../../base";
import type { Target } from "../target";
import { listAgent, signWithAgent } from "./agent";
import {
  certificateInFile,
  keyInFile,
  keyInText,
  type NamedCertificate,
  type NamedKey,
  userCertificateIn,
} from "./key-files";
import { offerCertificate, offerKey, type Sign, signWithKey } from "./offers";

const DEFAULT_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"];
const WINDOWS_AGENT = "\\\\.\\pipe\\openssh-ssh-agent";

export interface Identity {
  /** For messages. */
  label: string;
  /** Each key is offered once, since sshd allows few tries. */
  offered?: Buffer;
  isCertificate?: boolean;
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

/** The ways to log in to one host. The agent is asked only when a key from it is next. */
export class Identities {
  /** What could not be tried, and why. */
  readonly notes = new Set<string>();
  private readonly socket: string | false;
  private readonly isStated: boolean;
  private readonly keys: NamedKey[];
  private agentTrouble?: string;
  private listed?: Promise<Buffer[]>;

  constructor(
    private readonly target: Target,
    private readonly client: Client,
  ) {
    const { privateKey, privateKeyFile, passphrase, password, agent, usualKeys, usualAgent } = target;
    this.socket = agent ?? usualAgent ?? (process.env.SSH_AUTH_SOCK || (process.platform === "win32" && WINDOWS_AGENT));
    this.isStated = Boolean(privateKey || privateKeyFile || agent || password);
    this.keys = this.isStated
      ? [
          ...(privateKey ? [keyInText("ssh.privateKey", privateKey, passphrase)] : []),
          ...(privateKeyFile ? [keyInFile(privateKeyFile, passphrase, "correct ssh.privateKeyFile")] : []),
        ]
      : this.keysIn(usualKeys ?? DEFAULT_KEYS);
  }

  /** In the order to try them: those that the spec states, or else what OpenSSH would try. */
  async *inOrder(): AsyncGenerator<Identity> {
    const { agent, password, usualKeys, identitiesOnly, user } = this.target;
    if (this.isStated) {
      for (const { key, publicKey } of this.keys)
        if (key instanceof Failure && !(await this.inAgent(publicKey))) throw this.unusable(key, publicKey);
      yield* this.named(this.keys);
      if (agent) yield* this.held(this.keysIn(usualKeys ?? []));
      if (password) yield* passwordIdentities(user, password);
      return;
    }
    // A key that the config names goes first, since a full agent can use up sshd's six tries.
    if (!usualKeys && !identitiesOnly) yield* this.held();
    yield* this.named(this.keys);
    if (!identitiesOnly) yield* this.held();
    else if (this.socket) this.notes.add("IdentitiesOnly keeps the agent's other keys back");
  }

  /** Why there is no way at all. */
  lack(): Failure {
    for (const { key, publicKey } of this.keys) if (key instanceof Failure) return this.unusable(key, publicKey);
    const { usualKeys } = this.target;
    const agent = [...this.notes].join(", ") || (this.socket ? "the agent holds no key" : "no agent runs");
    const files = usualKeys ? `no IdentityFile exists (${usualKeys.join(", ") || "none"})` : "~/.ssh has no key";
    return new Failure(
      "there is no key to log in with",
      this.isStated ? agent : `${agent}, and ${files}`,
      "set ssh.privateKeyFile or ssh.password",
    );
  }

  private unusable({ what, reason, fix }: Failure, publicKey?: Buffer): Failure {
    if (!publicKey) return new Failure(what, reason, fix);
    const agent = this.socket ? (this.agentTrouble ?? "the agent does not hold it") : "no agent runs";
    return new Failure(what, `${reason}, and ${agent}`, `${fix}; or load the key with ssh-add`);
  }

  private keysIn(files: string[]): NamedKey[] {
    const read = (file: string): NamedKey =>
      keyInFile(file, this.target.passphrase, "correct IdentityFile in the SSH config");
    return files
      .filter((file) => pathExists(file) || pathExists(`${file}.pub`))
      .flatMap((file) => this.ifReadable(() => read(file)) ?? []);
  }

  /** As with OpenSSH, a file that cannot be read does not stop a login that another key can make. */
  private ifReadable<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      this.notes.add(error.summary);
      return undefined;
    }
  }

  private list(): Promise<Buffer[]> {
    // Half of the login's time, so that a silent agent is not taken for a silent server.
    this.listed ??= (this.socket ? listAgent(this.socket, this.target.seconds / 2) : Promise.resolve([])).catch(
      (error: unknown) => {
        this.agentTrouble = `the agent failed: ${messageOf(error)}`;
        this.notes.add(this.agentTrouble);
        return [];
      },
    );
    return this.listed;
  }

  private async inAgent(publicKey?: Buffer): Promise<Sign | undefined> {
    const { socket } = this;
    if (!socket || !publicKey || !(await this.list()).some((each) => each.equals(publicKey))) return undefined;
    return (data, hash) => signWithAgent(socket, publicKey, data, hash, this.target.seconds);
  }

  private certified({ label, certificate }: NamedCertificate, sign: Sign): Identity {
    const { names, untimely, bytes } = certificate;
    return {
      label: `${label} (${untimely ? `it ${untimely}` : `for ${names.join(", ") || "no name"}`})`,
      offered: bytes,
      isCertificate: true,
      method: offerCertificate(this.target.user, certificate, sign, this.client),
    };
  }

  /** A key or a certificate in the agent. Undefined for other types than Ed25519, ECDSA and RSA. */
  private async fromAgent(publicKey: Buffer, label?: string): Promise<Identity | undefined> {
    const sign = await this.inAgent(publicKey);
    const certificate = userCertificateIn(publicKey);
    if (sign && certificate) return this.certified({ label: "the agent's certificate", certificate }, sign);
    const key = utils.parseKey(publicKey);
    if (!sign || key instanceof Error) return undefined;
    return { label: label ?? "the agent's keys", offered: publicKey, method: offerKey(this.target.user, key, sign) };
  }

  private async *held(first: NamedKey[] = []): AsyncGenerator<Identity> {
    const preferred = first.flatMap(({ publicKey }) => publicKey ?? []);
    // Certificates go last, so that they do not use up the tries that a plain key would pass in.
    const isCertificate = (each: Buffer): number => Number(userCertificateIn(each) !== undefined);
    const listed = (await this.list()).toSorted((a, b) => isCertificate(a) - isCertificate(b));
    for (const publicKey of [...preferred, ...listed]) {
      const identity = await this.fromAgent(publicKey);
      if (identity) yield identity;
    }
  }

  /** Those of the files that exist, and whose private key is at hand. */
  private async *certificates(files: string[]): AsyncGenerator<Identity> {
    for (const file of files.filter(pathExists)) {
      const named = this.ifReadable(() => certificateInFile(file));
      if (!named) {
        this.notes.add(`${file} is not a user certificate`);
        continue;
      }
      const { key: publicKey, bytes } = named.certificate;
      const key = this.keys.find((each) => each.publicKey?.equals(publicKey))?.key;
      const sign =
        key && !(key instanceof Failure)
          ? signWithKey(key)
          : await this.certifiedByAgent(publicKey, bytes, key !== undefined);
      if (sign) yield this.certified(named, sign);
      else if (!this.isStated) this.notes.add(`no key at hand belongs to ${named.label}`);
    }
  }

  /** Where the spec states a key, it is not for the agent to log in with another. */
  private async certifiedByAgent(publicKey: Buffer, certificate: Buffer, isNamed: boolean): Promise<Sign | undefined> {
    if (this.isStated && !this.target.agent && !isNamed) return undefined;
    return (await this.inAgent(publicKey)) ?? this.inAgent(certificate);
  }

  private async *named(keys: NamedKey[]): AsyncGenerator<Identity> {
    const { certificateFiles = [], user: username } = this.target;
    yield* this.certificates(certificateFiles);
    for (const { label, file, key, publicKey } of keys) {
      if (file && userCertificateIn(publicKey)) yield* this.certificates([pathExists(file) ? file : `${file}.pub`]);
      else if (key instanceof Failure) {
        const identity = publicKey && (await this.fromAgent(publicKey, label));
        if (identity) yield identity;
        else this.notes.add(key.summary);
      } else yield { label, offered: publicKey, method: { type: "publickey", username, key } };
      if (file) yield* this.certificates([`${file.replace(/\.pub$/, "")}-cert.pub`]);
    }
  }
}
