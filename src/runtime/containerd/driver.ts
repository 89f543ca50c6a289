import { compareVersions, sh, traitsOf } from "../../base";
import { UNIT_FOLDERS } from "../../files/on-start";
import { archive, GITHUB } from "../../files/origin";
import { BIN } from "../../files/places";
import { RESERVED, type RuntimeDriver } from "../driver";
import {
  CONTAINERD,
  CONTAINERD_CONFIG,
  CONTAINERD_SOCKET,
  containerdFiles,
  containerdMirrorFiles,
  DROP_IN_FOLDER,
  HOSTS_FOLDER,
  startupLogins,
} from "./config";
import { containerdProblems } from "./existing";
import { containerdImages, ctrWithin } from "./images";

/** If the spec names no version: the default for a new lock, and the one for an older lock that records none. */
export const NEW_CONTAINERD = "2.3.9";
export const FIRST_CONTAINERD = "2.2.10";

const OWNED = new Map([
  ["sandbox_image", RESERVED.pause],
  ["pinned_images", RESERVED.pause],
  ["registry", RESERVED.mirror],
]);

export const containerd: RuntimeDriver<"containerd"> = {
  name: "containerd",
  daemons: [{ name: "containerd", unit: CONTAINERD, path: `${BIN}/containerd` }],
  socket: CONTAINERD_SOCKET,
  config: CONTAINERD_CONFIG,
  format: "toml",
  folders: ["/etc/containerd", ...UNIT_FOLDERS.map((folder) => `${folder}/${CONTAINERD}.d`)],
  surveyed: [`${HOSTS_FOLDER}/*/hosts.toml`, `${DROP_IN_FOLDER}/*.toml`],
  certificates: HOSTS_FOLDER,
  download: {
    name: "containerd",
    // The static build, because the other needs a newer C library than the RHEL family has.
    origin: archive(
      `${GITHUB}/containerd/containerd/releases/download/v{version}/containerd-static-{version}-linux-{arch}.tar.gz`,
      ".sha256sum",
      ["containerd", "containerd-shim-runc-v2", "ctr"],
      BIN,
    ),
    versionOf: ({ runtime }) => runtime,
  },
  needsRunc: true,
  labelled: ["containerd", "containerd-shim-runc-v2"],
  spec: {
    defaultVersion: () => FIRST_CONTAINERD,
    versions: [/^(1\.[67]|2\.\d+)\./, "must be containerd 1.6, 1.7 or 2.x"],
    conflict: (version, kubernetes) =>
      version.startsWith("1.") &&
      !traitsOf(kubernetes).takesContainerd1 &&
      `the kubelet of ${kubernetes} does not start with containerd ${version}; use containerd 2`,
    untested(version, kubernetes) {
      const oldest = traitsOf(kubernetes).containerd;
      return compareVersions(version, oldest) < 0 && `${oldest} or later`;
    },
    reserved(key, _value, path) {
      if (key === "version" && path.length === 1) return "the config version follows from runtime.version";
      return key === "SystemdCgroup" && path.includes("runc") ? RESERVED.cgroups : OWNED.get(key);
    },
  },
  files: containerdFiles,
  mirrorFiles: (mirror) => (mirror ? containerdMirrorFiles(mirror) : []),
  startupMirrorSettings: startupLogins,
  storage: {
    settings: /^(root|state)$|\.snapshotter$/,
    defaults: /^"(\/var\/lib\/containerd|(\/var)?\/run\/containerd|overlayfs|)"$/,
    folder: "/var/lib/containerd",
    folderSetting: "root",
    entries: ["io.containerd.*", "tmpmounts"],
  },
  validation: {
    // Beside the real one, so that its imports are found.
    candidate: "/etc/containerd/.airlock-candidate.toml",
    command: (program, candidate) => sh`${program} --config ${candidate} config dump`,
    dropIns: /(?<!\/hosts)\.toml$/,
    // One that is stopped has nothing to lose, but its config may hold the host's own settings.
    evenIfStopped: true,
  },
  ping: sh`${ctrWithin(5)} version`,
  readiness: {
    script: sh`ctr --connect-timeout 2s plugins list`,
    fault: (output) => !/^io\.containerd\.grpc\.v1\s+cri\s+\S+\s+ok/m.test(output) && "runs without its CRI plugin",
  },
  existingProblems: containerdProblems,
  images: containerdImages,
};
