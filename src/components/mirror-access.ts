import type { Login } from "../base";

/** A mirror, in the form of the `mirror` of another cluster or the arguments of a `MirrorRegistry`. */
export interface MirrorAccess extends Shared {
  url: string;
  pushUrl?: string;
  ca?: string;
  pull?: Login;
  push?: Login;
  readOnly?: boolean;
  claims?: string;
}

export interface Shared {
  sharedFormat: 1;
}
