import { REVIEWER } from "../host/reviewer";
import { type Host, hostOf } from "../ssh/host";

// `airlock drift` runs a preview, and speaks to the provider through the environment that Pulumi hands on.

/** The file to which the provider adds its messages. */
export const REVIEW_FILE = "AIRLOCK_REVIEW_FILE";
/** The reviewer's private key. */
export const REVIEW_KEY = "AIRLOCK_REVIEW_KEY";

/** Has every blob at the mirror read and hashed. Users set it too, for a preview or an update. */
export const HASH_BLOBS = "AIRLOCK_HASH_BLOBS";

export const hashesBlobs = (): boolean => !/^(|off|false|no|0)$/i.test(process.env[HASH_BLOBS] ?? "");

export function reviewerLogin(host: Host): Host {
  const privateKeyFile = process.env[REVIEW_KEY];
  if (!privateKeyFile) return host;
  return hostOf(host.name, host.address, { ...host.ssh, sudoPassword: undefined }, { user: REVIEWER, privateKeyFile });
}
