import { minorOf, sh } from "../../base";
import { archive } from "../../files/origin";
import { BIN, RUN } from "../../files/places";
import { RESERVED, type RuntimeDriver } from "../driver";
import {
  CRIO,
  CRIO_CERTIFICATES,
  CRIO_CONFIG,
  CRIO_FOLDER,
  crioFiles,
  crioMirrorFiles,
  REGISTRIES_FILE,
} from "./config";
import { crioProblems } from "./existing";
import { crioImages } from "./images";

/** By CRI-O's own policy, it works with a kubelet that is this many minors away. */
const SKEW = 2;

const OWNED = new Map([
  ["pause_image", RESERVED.pause],
  ["global_auth_file", RESERVED.mirror],
  ["pause_image_auth_file", RESERVED.mirror],
  ["cgroup_manager", RESERVED.cgroups],
  ["listen", "the kubelet expects the usual socket"],
]);

export const crio: RuntimeDriver<"cri-o"> = {
  name: "CRI-O",
  daemons: [{ name: "cri-o", unit: CRIO, path: `${BIN}/crio` }],
  socket: "/run/crio/crio.sock",
  config: CRIO_CONFIG,
  format: "toml",
  isDropIn: true,
  folders: ["/etc/crio", "/etc/containers"],
  surveyed: [REGISTRIES_FILE, `${CRIO_FOLDER}/*`, "/etc/crio/crio.conf"],
  certificates: CRIO_CERTIFICATES,
  download: {
    name: "cri-o",
    origin: archive(
      "https://storage.googleapis.com/cri-o/artifacts/cri-o.{arch}.v{version}.tar.gz",
      ".sha256sum",
      ["crio", "pinns", "conmon"],
      BIN,
    ),
    versionOf: ({ runtime }) => runtime,
  },
  needsRunc: true,
  labelled: ["crio", "conmon"],
  spec: {
    defaultVersion: (kubernetes) => kubernetes.replace(/\d+$/, "0"),
    versions: [/^1\.(3[1-9]|[4-9]\d)\./, "must be CRI-O 1.31 or later, of the same minor as Kubernetes"],
    conflict: (version, kubernetes) =>
      Math.abs(minorOf(version) - minorOf(kubernetes)) > SKEW &&
      `CRI-O ${version} is more than ${SKEW} minor versions away from Kubernetes ${kubernetes}; use CRI-O 1.${minorOf(kubernetes)}`,
    untested: (version, kubernetes) => minorOf(version) !== minorOf(kubernetes) && `1.${minorOf(kubernetes)}`,
    reserved: (key) => OWNED.get(key),
  },
  files: crioFiles,
  mirrorFiles: crioMirrorFiles,
  startupMirrorSettings: ({ pull }) => pull && true,
  storage: {
    settings: /^crio\.(root|runroot|imagestore|storage_driver)$/,
    defaults: /^"(\/var\/lib\/containers\/storage|(\/var)?\/run\/containers\/storage|overlay2?|)"$/,
    folder: "/var/lib/containers/storage",
    folderSetting: "crio.root",
    entries: ["overlay", "overlay-images", "overlay-layers", "overlay-containers", "storage.lock", "userns.lock"],
    otherFolders: ["/var/lib/containers/cache", "/var/lib/crio", "/var/log/crio"],
    ownMount: "overlay",
  },
  validation: {
    candidate: `${RUN}/candidate/99-zz-airlock.conf`,
    command: (program) =>
      sh`cp -n ${CRIO_FOLDER}/* ${RUN}/candidate/ 2>/dev/null || true; ${program} --log-level error --config-dir ${RUN}/candidate config`,
    dropIns: /^\/etc\/crio\//,
  },
  ping: sh`timeout 5 crio status info`,
  existingProblems: (_version, files) => crioProblems(files),
  images: crioImages,
};
