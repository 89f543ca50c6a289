import { homedir, userInfo } from "node:os";
import { orUndefined } from "../../base";

export function localUser(): string {
  return orUndefined(() => userInfo().username) ?? process.env.USER ?? "";
}

/** `ssh` takes its home from the password database, and Airlock from `HOME`. This is the former, if they differ. */
export function otherHomeOfSsh(): string | undefined {
  const home = orUndefined(() => userInfo().homedir);
  return home === homedir() ? undefined : home;
}
