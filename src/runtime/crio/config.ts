import { merge, valueAt } from "../../base";
import { jsonFile, type TextFile, textFile, tomlFile } from "../../files/managed";
import { onStartFile } from "../../files/on-start";
import { BIN, CNI_BIN } from "../../files/places";
import { type DriverSettings, hostsOf, type MirrorTrust } from "../driver";
import {
  LOGIN_FILE,
  loginFile,
  mirrorFolders,
  PROXY_FILE,
  RUNTIME_FOLDER,
  runtimeDropIn,
  runtimeUnit,
} from "../unit-files";

export const CRIO_FOLDER = "/etc/crio/crio.conf.d";
/** Named to be read last. */
export const CRIO_CONFIG = `${CRIO_FOLDER}/99-zz-airlock.conf`;
export const CRIO = "crio.service";
export const REGISTRIES_FILE = "/etc/containers/registries.conf.d/99-zz-airlock.conf";
export const CRIO_CERTIFICATES = "/etc/containers/certs.d";
const POLICY = `${RUNTIME_FOLDER}/policy.json`;

export function crioFiles({ sandboxImage, settings, mirror, adopted, pinned = [] }: DriverSettings): TextFile[] {
  const runc = { runtime_path: `${BIN}/runc`, runtime_root: "/run/runc", monitor_path: `${BIN}/conmon` };
  const installed = {
    runtime: { default_runtime: "runc", pinns_path: `${BIN}/pinns`, runtimes: { runc } },
    image: { signature_policy: POLICY },
  };
  // By itself it would wait for ever on a pull that has stalled.
  const usual = { network: { plugin_dirs: [CNI_BIN] }, image: { pull_progress_timeout: "5m0s" } };
  const defaults = { crio: merge(usual, adopted ? {} : installed) };
  const image = {
    pause_image: sandboxImage,
    pinned_images: [valueAt(settings, ["crio", "image", "pinned_images"]) ?? [], pinned].flat(),
    auto_reload_registries: true,
    ...(mirror?.pull && { global_auth_file: LOGIN_FILE, pause_image_auth_file: LOGIN_FILE }),
  };
  const config = merge(merge(defaults, settings), { crio: { runtime: { cgroup_manager: "systemd" }, image } });
  return [
    tomlFile(CRIO_CONFIG, config, { restarts: [CRIO], shared: true, dropIns: "crio" }),
    // The lock already verifies each image by its digest.
    ...(adopted ? [] : [jsonFile(POLICY, { default: [{ type: "insecureAcceptAnything" }] })]),
    adopted ? runtimeDropIn(CRIO) : runtimeUnit(CRIO, "crio"),
    onStartFile(CRIO, [PROXY_FILE], undefined, CRIO_FOLDER),
  ];
}

/** CRI-O reloads these itself. `location` replaces the upstream, so no pull falls back to it. */
export function crioMirrorFiles(mirror?: MirrorTrust): TextFile[] {
  const [hosts, insecure] = [hostsOf(mirror), mirror?.url.startsWith("http:")];
  const registry = Object.entries(mirror ? mirrorFolders(mirror) : {}).map(([prefix, folders]) => {
    const [first, ...others] = hosts.flatMap((host) =>
      folders.map((folder) => ({ location: `${host}${folder && "/"}${folder}`, insecure })),
    );
    return { prefix, ...first, ...(others.length > 0 && { mirror: others }) };
  });
  return [
    // With one registry to search, a short name such as nginx:1.27 is never ambiguous.
    tomlFile(REGISTRIES_FILE, { "unqualified-search-registries": ["docker.io"], ...(mirror && { registry }) }),
    loginFile(mirror),
    ...hosts.flatMap((host) => (mirror?.ca ? textFile(`${CRIO_CERTIFICATES}/${host}/airlock.crt`, mirror.ca) : [])),
  ];
}
