import { omit } from "../base";
import type { SshOptions } from "./schema/cluster";

const KEY_SOURCES = ["privateKey", "privateKeyFile", "agent", "password"] as const;

/** A machine's own settings win key by key, except that its own key replaces every shared way to log in. */
export function mergeSsh(shared: SshOptions = {}, own: SshOptions = {}): SshOptions {
  return { ...(KEY_SOURCES.some((key) => own[key] !== undefined) ? omit(shared, ...KEY_SOURCES) : shared), ...own };
}
