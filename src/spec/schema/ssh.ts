import { z } from "zod";
import * as v from "./values";

const loginFields = {
  /**
   * The user to log in as. A user other than `root` needs sudo. Default: the `User` in the SSH config, or else `root`.
   */
  user: v.text.optional(),
  /**
   * The host name or IP address that SSH connects to, if that is not the machine's `address`. It may be a `Host` from
   * the SSH config.
   */
  host: v.text.optional(),
  /** The SSH port. Default: the `Port` in the SSH config, or else 22. */
  port: v.port.optional(),
  /**
   * The path of the SSH private key: Ed25519, ECDSA or RSA. With no key, password or agent, Airlock tries the SSH
   * config's `IdentityFile`, then the agent, then the usual keys in `~/.ssh`. A user certificate beside the key, named
   * like it with `-cert.pub` added, is offered too.
   */
  privateKeyFile: v.path.optional(),
  /** The text of the SSH private key, instead of `privateKeyFile`. It is stored as a secret. */
  privateKey: v.text.optional(),
  /** The passphrase of the SSH private key. It is stored as a secret. */
  passphrase: v.text.optional(),
  /** The SSH password, for a login without a key. It is stored as a secret. */
  password: v.text.optional(),
  /** The socket or named pipe of the SSH agent. Default: `SSH_AUTH_SOCK`, if no key is given. */
  agent: v.path.optional(),
  /** The file against which the host key is verified. Default `~/.ssh/known_hosts`. */
  knownHostsFile: v.path.optional(),
  /** The host's public key, or the `SHA256:` fingerprint of its Ed25519 key. It is used instead of `knownHostsFile`. */
  hostKey: z
    .string()
    .trim()
    .regex(
      /^(SHA256:[\w+/]{43}=?|[\w@.-]+ AAAA[\w+/=]+( .*)?)$/,
      "must be a public key (ssh-ed25519 AAAA...) or a SHA256: fingerprint",
    )
    .optional(),
  /** How many seconds one attempt to log in may take. Default 10. */
  connectTimeout: v.timeLimit.optional(),
};

export const sshSchema = z.strictObject({
  ...loginFields,
  /** The password for sudo. It is stored as a secret. By default, it is the SSH password. */
  sudoPassword: v.text.regex(/^[^\r\n]*$/, "must be one line").optional(),
  /**
   * The OpenSSH client config, which your own `ssh` reads for Airlock, or `none` to read no file. Default:
   * `~/.ssh/config`, and then the system's.
   */
  configFile: v.path.optional(),
  /**
   * Accepts the key of a host that is not known yet, and adds it to `knownHostsFile`. A key that has changed is still
   * refused. It is off by default.
   */
  trustOnFirstUse: z.boolean().optional(),
  /**
   * Up to 8 jump hosts (bastions) to connect through, the nearest first. Each is `user@host:port`, or an object with
   * its own credentials. `[]` connects directly.
   */
  jump: z
    .array(
      z.union([
        v.text.regex(/^[^\s,]+$/, "must be user@host:port"),
        z.strictObject({
          ...loginFields,
          /** The host name or IP address of the jump host. */
          host: v.text,
        }),
      ]),
    )
    .max(8)
    .optional(),
  /** How many seconds `pulumi up` waits for a new machine to answer on SSH. Default 60. */
  bootTimeout: v.seconds.optional(),
});

export const sshHostSchema = z.strictObject({
  /** The host name or IP address of the machine. */
  address: v.text,
  /** SSH settings for this machine. They override the shared `ssh` settings, key by key. */
  ssh: sshSchema.optional(),
});
