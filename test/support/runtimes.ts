import type { Lab } from "../lab/lab";
import { debianVersions } from "../lab/sources/debian";
import { criDockerdTarball, crioTarball, gentleRunc, runtimeVersions } from "../lab/upstream/runtimes";

export const GENTLE = "/usr/local/sbin/gentle-runc";
export const crio = {
  kind: "cri-o",
  version: runtimeVersions.crio,
  runcVersion: debianVersions.runc,
  cniPluginsVersion: debianVersions.cniPlugins,
  settings: { crio: { runtime: { runtimes: { runc: { runtime_path: GENTLE } } } } },
};
export const docker = {
  kind: "docker",
  criDockerdVersion: runtimeVersions.criDockerd,
  cniPluginsVersion: debianVersions.cniPlugins,
};
export const DAEMON = {
  "oom-score-adjust": 0,
  "default-runtime": "gentle",
  runtimes: { gentle: { path: GENTLE } },
  "data-root": "/var/lib/moved",
};

/** Prepares a host for CRI-O and one for Docker, and gives a spec that has their downloads. */
export async function withOtherRuntimes(lab: Lab, crioHost: string, dockerHost: string) {
  for (const host of [crioHost, dockerHost])
    await lab.ssh(host, `cat > ${GENTLE}; chmod 755 ${GENTLE}`, {
      input: gentleRunc(host === crioHost ? "/usr/local/bin/runc" : "/usr/sbin/runc"),
    });
  await lab.ssh(dockerHost, "mkdir /etc/docker; cat > /etc/docker/daemon.json", { input: JSON.stringify(DAEMON) });
  const spec = lab.spec();
  Object.assign(spec.upstream?.binaries ?? {}, {
    "cri-o": await crioTarball(),
    "cri-dockerd": await criDockerdTarball(),
  });
  return spec;
}
