import { type Script, sh } from "../base";

/** A system account. Only one with a `home` can log in. */
export function addUser(name: string, comment: string, home?: string): Script {
  return sh`echo ${`u ${name} - "${comment}"${home ? ` ${home} /bin/sh` : ""}`} | systemd-sysusers -`;
}

/** One that cannot be removed, as it has a process, is listed afterwards. */
export const removeUser = (name: string): Script => sh`userdel ${name} 2>/dev/null || true
groupdel ${name} 2>/dev/null || true`;
