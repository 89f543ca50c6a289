import { sh } from "../../base";
import { GITHUB } from "../../files/origin";
import { BIN, RUN } from "../../files/places";
import { RESERVED, type RuntimeDriver } from "../driver";
import { CRI_DOCKER, DOCKER, DOCKER_CERTIFICATES, DOCKER_CONFIG, dockerFiles, dockerMirrorFiles } from "./config";
import { dockerImages, dockerWithin } from "./images";

export const docker: RuntimeDriver<"cri-dockerd"> = {
  name: "Docker",
  daemons: [
    { name: "docker", unit: DOCKER, path: "/usr/bin/dockerd", isNeverBundled: true },
    { name: "cri-dockerd", unit: CRI_DOCKER, path: `${BIN}/cri-dockerd` },
  ],
  socket: "/run/cri-dockerd.sock",
  config: DOCKER_CONFIG,
  format: "json",
  folders: ["/etc/docker"],
  surveyed: [],
  certificates: DOCKER_CERTIFICATES,
  download: {
    name: "cri-dockerd",
    origin: {
      url: `${GITHUB}/Mirantis/cri-dockerd/releases/download/v{version}/cri-dockerd-{version}.{arch}.tgz`,
      archive: true,
      programs: ["cri-dockerd"],
      folder: BIN,
    },
    versionOf: ({ criDockerd }) => criDockerd,
  },
  needsRunc: false,
  labelled: [],
  spec: {
    // Docker is a package of the host's, so it has a version only where the spec states one.
    defaultVersion: () => "",
    versions: [/^[2-9]\d\./, "must be Docker 20.10 or later; cri-dockerd's goes under criDockerdVersion"],
    reserved(key, value) {
      if (typeof value === "string" && value.startsWith("native.cgroupdriver=")) return RESERVED.cgroups;
      return key === "registry-mirrors"
        ? "Docker's mirrors cover Docker Hub alone, and no Kubernetes image; use mirror, and list each workload's image in images.extra"
        : undefined;
    },
  },
  files: dockerFiles,
  mirrorFiles: dockerMirrorFiles,
  startupMirrorSettings: ({ url }) => url,
  storage: {
    settings: /^(data-root|exec-root|storage-driver|features\.containerd-snapshotter)$/,
    defaults: /^"(\/var\/lib\/docker|(\/var)?\/run\/docker|overlay(fs|2)?|)"$/,
    folder: "/var/lib/docker",
    folderSetting: "data-root",
    // Docker is always the host's own.
    entries: [],
  },
  validation: {
    candidate: `${RUN}/candidate/daemon.json`,
    // Docker has that flag from 23.
    command: (program, candidate) =>
      sh`case $(${program} --help) in *--validate*) ${program} --validate --config-file ${candidate} ;; esac`,
  },
  ping: sh`${dockerWithin(5)} version`,
  images: dockerImages,
};
