import type { Tree } from "../base/data";
import type { Login } from "../base/login";
import type { Program } from "../files/managed";
import type { RuntimeKind, RuntimeSpec } from "../spec/schema/cluster";

/** What a node needs in order to pull from the mirror. */
export interface MirrorTrust {
  url: string;
  ca?: string;
  pull?: Login;
  /** Someone else's registry may want a token, which containerd gets only with a login in its main config. */
  existing?: boolean;
  /** For each upstream registry, the folders at the mirror that its names lead to. */
  redirect: Record<string, string[]>;
}

export interface RuntimeSettings {
  kind: RuntimeKind;
  version: string;
  sandboxImage: string;
  settings: Tree;
  programs: Program[];
  mirror?: MirrorTrust;
  /** The machine has the runtime of its own. */
  adopted?: true;
  proxy?: RuntimeSpec["proxy"];
  /** For CRI-O, whose pins are a list of names in its config. */
  pinned?: string[];
  /** Found on the machine, and not in the spec. So it has no part in a generation's id. */
  selinux?: true;
}
