import { jsonFile, type TextFile, textFile } from "../../files/managed";
import { onStartFile } from "../../files/on-start";
import { CNI_BIN } from "../../files/places";
import type { DriverSettings, MirrorTrust } from "../driver";
import { loginFile, PROXY_FILE, RUNTIME_FOLDER, runtimeDropIn, runtimeUnit } from "../unit-files";

export const DOCKER = "docker.service";
export const CRI_DOCKER = "cri-docker.service";
export const DOCKER_CONFIG = "/etc/docker/daemon.json";
export const DOCKER_CERTIFICATES = "/etc/docker/certs.d";

export function dockerFiles({ sandboxImage, settings, mirror, adopted, selinux }: DriverSettings): TextFile[] {
  const url = mirror && new URL(mirror.url);
  const adding = (key: string, item: string): Record<string, unknown[]> => ({
    [key]: [...[settings[key] ?? []].flat(), item],
  });
  const daemon = {
    // Without it, a restart of Docker stops every pod.
    "live-restore": true,
    ...(selinux && { "selinux-enabled": true }),
    ...settings,
    ...adding("exec-opts", "native.cgroupdriver=systemd"),
    ...(url?.protocol === "http:" && adding("insecure-registries", url.host)),
  };
  const defers = ["exec-opts", "insecure-registries", ...("live-restore" in settings ? [] : ["live-restore"])];
  const command = `cri-dockerd --network-plugin=cni --ipv6-dual-stack --cni-bin-dir=${CNI_BIN} --pod-infra-container-image=${sandboxImage}`;
  // It finds the login for the pause image in its working folder.
  const folder = { WorkingDirectory: RUNTIME_FOLDER };
  return [
    // cri-dockerd asks for the cgroup driver as it starts.
    jsonFile(DOCKER_CONFIG, daemon, { restarts: [DOCKER, CRI_DOCKER], shared: true, mode: "600", defers }),
    runtimeDropIn(DOCKER),
    adopted
      ? runtimeDropIn(CRI_DOCKER, { ...folder, ExecStart: ["", `${command} --container-runtime-endpoint=fd://`] })
      : runtimeUnit(CRI_DOCKER, command, { Unit: { Wants: DOCKER, After: DOCKER }, Service: folder }),
    onStartFile(DOCKER, [DOCKER_CONFIG, PROXY_FILE]),
    onStartFile(CRI_DOCKER, [DOCKER_CONFIG]),
  ];
}

/** Docker can redirect no registry but Docker Hub, so it gets only the mirror's CA and login. */
export function dockerMirrorFiles(mirror?: MirrorTrust): TextFile[] {
  const ca = mirror?.ca ? [textFile(`${DOCKER_CERTIFICATES}/${new URL(mirror.url).host}/airlock.crt`, mirror.ca)] : [];
  return [loginFile(mirror), ...ca];
}
