import type { Login, Script, Tree } from "../base";
import type { FoundFiles } from "../files/found";
import type { Binary, TextFile } from "../files/managed";
import type { Origin } from "../files/origin";

/** What a node needs in order to pull from the mirror. */
export interface MirrorTrust {
  url: string;
  /** The URLs of the mirror's further machines, which have the same images, CA and login. */
  fallbacks?: string[];
  ca?: string;
  pull?: Login;
  /** An existing registry may use token auth, for which containerd needs the credentials in its main config. */
  existing?: boolean;
  /** For each upstream registry, the folders at the mirror that its names lead to. */
  redirect: Record<string, string[]>;
}

export const urlsOf = (mirror?: Pick<MirrorTrust, "url" | "fallbacks">): string[] =>
  mirror ? [mirror.url, ...(mirror.fallbacks ?? [])] : [];

/** As `host:port`. */
export const hostsOf = (mirror?: Pick<MirrorTrust, "url" | "fallbacks">): string[] =>
  urlsOf(mirror).map((url) => new URL(url).host);

/** What a runtime's files are rendered from. */
export interface DriverSettings {
  version: string;
  sandboxImage: string;
  settings: Tree;
  programs: Binary[];
  mirror?: MirrorTrust;
  /** The runtime is the host's own installation. */
  adopted?: true;
  proxy?: { url: string; noProxy: string[] };
  /** For a runtime whose pins are a list of names in its config. */
  pinned?: string[];
  /** Found on the machine, and not in the spec. So it has no part in a generation's id. */
  selinux?: true;
}

/** By name. `digest` is that of the manifest or the image's id, as the driver's `knownBy` says. */
type HeldImages = Map<string, { digest: string; pinned: boolean }>;

export interface ImageListing {
  images?: HeldImages;
  /** The id behind each manifest's digest, where the runtime may have made a manifest of its own. */
  imageIds: Map<string, string>;
}

export type RuntimeProblem = [cause: string, fix: string];

/** A program of a runtime that runs as a systemd unit. */
export interface Daemon {
  name: string;
  unit: string;
  path: string;
  /** The host must already have it, since Airlock never installs it. */
  isNeverBundled?: true;
}

/** What a spec may say of a runtime. */
interface SpecRules {
  defaultVersion(kubernetes: string): string;
  /** The versions that Airlock knows, and what to say of any other. */
  versions: [RegExp, string];
  /** Why a version cannot work with one of Kubernetes. */
  conflict?(version: string, kubernetes: string): string | false;
  /** The releases to use instead, where its makers do not test the two together. */
  untested?(version: string, kubernetes: string): string | false;
  /** Why `runtime.settings` may not hold a setting. `path` starts below that key. */
  reserved(key: string, value: unknown, path: readonly (string | number)[]): string | undefined;
}

/** How a runtime holds images. */
export interface ImageStore {
  /** It writes nothing, as it is part of the survey. */
  list: Script;
  parse(text: string): ImageListing;
  knownBy: "manifest" | "id";
  /** Its CRI removes an image only by its id, and passes over a name in silence. */
  removesById?: true;
  /** Whether it can redirect any registry to the mirror. If not, every image is preloaded. */
  redirects: boolean;
  /** Whether it stores the mirror's credentials. If not, the kubelet passes them with each pull. */
  keepsLogin: boolean;
  pullsAtOnce: number;
  /** Whether it can also hold an image under its upstream name. `isRedirected` says that a pull of that name would work. */
  takesAlias(alias: string, isRedirected: boolean): boolean;
  /** Gives an image another name. Without this, each name is pulled. */
  tag?(image: string, name: string): Script;
  /** With no mirror: the program that reads an archive from standard input, and the form of that archive. */
  loader: {
    program: string;
    archive: "oci" | "docker" | "docker and oci";
    load(platform: string): Script;
    /** Prints the digests that the archive can leave out. */
    listBlobs?: Script;
    /** What the host must have for it, beside the runtime. */
    tools?: string[];
  };
  /** How images are kept from the kubelet's garbage collection: by a label on a name, or by a list in the config. */
  pins?: "config" | { pin(name: string): Script; unpin(name: string): Script; remove(name: string): Script };
  honoursPins(version?: string): boolean;
}

/** All that differs between the container runtimes. It is data and scripts, and touches no host by itself. */
export interface RuntimeDriver<Download extends string = string> {
  /** For messages. */
  name: string;
  /** In the order that they start. The first runs the containers. */
  daemons: [Daemon, ...Daemon[]];
  /** The path of its CRI socket. */
  socket: string;
  /** The file into which `runtime.settings` is merged. */
  config: string;
  format: "toml" | "json";
  /** That file is Airlock's alone, even where the runtime is the host's own. */
  isDropIn?: true;
  /** Where its files are. A finding there goes into the report's column for the runtime. */
  folders: string[];
  /** Shell patterns for the files that the survey reads, beside `config` and the units. */
  surveyed: string[];
  /** Holds a folder with the CA of each registry. */
  certificates: string;
  /** Its own download, whose version `versionOf` picks. */
  download: { name: Download; origin: Origin; versionOf(versions: { runtime: string; criDockerd: string }): string };
  needsRunc: boolean;
  /** The binaries of that download which need SELinux's label for a runtime. */
  labelled: string[];
  spec: SpecRules;
  /** What it reads as it starts. */
  files(settings: DriverSettings): TextFile[];
  /** What it reads at each pull. */
  mirrorFiles(mirror?: MirrorTrust): TextFile[];
  /** The mirror's settings that go into `files`, and so need a restart when they change. */
  startupMirrorSettings(mirror: MirrorTrust): unknown;
  storage: {
    /** The settings that say where it keeps containers and images, and their default values as JSON. */
    settings: RegExp;
    defaults: RegExp;
    /** Its usual folder, and the setting that names another. */
    folder: string;
    folderSetting: string;
    /** Shell patterns for what it keeps in that folder. Decommissioning removes only these. */
    entries: string[];
    /** Its caches and logs outside that folder. */
    otherFolders?: string[];
    /** The entry that it mounts on itself. */
    ownMount?: string;
  };
  /** Validates a new config at `candidate`. Skipped if a file that matches `dropIns` changes too. */
  validation: {
    candidate: string;
    command(program: string, candidate: string): Script;
    dropIns?: RegExp;
    evenIfStopped?: true;
  };
  /** Succeeds if it answers. */
  ping: Script;
  /** For a runtime that can answer while it is unusable. `fault` reads the problem from the script's output. */
  readiness?: { script: Script; fault(output: string): string | false };
  /** What keeps Airlock from using the host's own installation. */
  existingProblems?(version: string, files: FoundFiles): RuntimeProblem[];
  images: ImageStore;
}

export const RESERVED = {
  pause: "the image policy sets the pause image; use images.overrides.pause",
  mirror: "Airlock points the runtime at the mirror; use mirror",
  cgroups: "Airlock keeps the runtime and the kubelet on the systemd cgroup driver",
};
