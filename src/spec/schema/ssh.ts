import { z } from "zod";
import * as v from "./values";

const loginFields = {
  /** By default as `configFile` says, or else `root`. Any other user needs sudo. */
  user: v.text.optional(),
  /** What to dial, where that is not the machine's `address`. */
  host: v.text.optional(),
  /** The SSH port. By default as `configFile` says, or else 22. */
  port: v.port.optional(),
  /** The key to log in with. */
  privateKeyFile: v.path.optional(),
  /** The key itself. Always stored as a secret. */
  privateKey: v.text.optional(),
  /** Of the key. */
  passphrase: v.text.optional(),
  /** To log in with, in place of a key. */
  password: v.text.optional(),
  /** The agent's socket or pipe. Default `SSH_AUTH_SOCK`, when no key is given. */
  agent: v.path.optional(),
  /** Default `~/.ssh/known_hosts`. */
  knownHostsFile: v.path.optional(),
  /** The host's public key or its `SHA256:` fingerprint. It takes the place of `knownHostsFile`. */
  hostKey: z
    .string()
    .trim()
    .regex(
      /^(SHA256:[\w+/]{43}=?|[\w@.-]+ AAAA[\w+/=]+( .*)?)$/,
      "must be a public key (ssh-ed25519 AAAA...) or a SHA256: fingerprint",
    )
    .optional(),
  /** Seconds that one attempt to log in may take. Default 10. */
  connectTimeout: v.timeLimit.optional(),
};

export const sshSchema = z.strictObject({
  ...loginFields,
  /** Default `password`. */
  sudoPassword: v.text.regex(/^[^\r\n]*$/, "must be one line").optional(),
  /** Default `~/.ssh/config`. `none` reads no file. */
  configFile: v.path.optional(),
  /** Adds the key of a host that is not known yet to `knownHostsFile`. A changed key is still refused. */
  trustOnFirstUse: z.boolean().optional(),
  /** The hosts to go through, the nearest first: `user@host:port`, or a table. `[]` goes directly. */
  jump: z
    .array(
      z.union([
        v.text.regex(/^[^\s,]+$/, "must be user@host:port"),
        z.strictObject({
          ...loginFields,
          /** Its name or address. */
          host: v.text,
        }),
      ]),
    )
    .max(8)
    .optional(),
  /** Seconds that `up` waits for a new machine to start answering. Default 60. */
  bootTimeout: v.seconds.optional(),
});

export const sshHostSchema = z.strictObject({
  /** Its name or address. */
  address: v.text,
  /** How to log in to it. */
  ssh: sshSchema.optional(),
});
