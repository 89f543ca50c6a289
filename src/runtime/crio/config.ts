import { merge, valueAt } from "../../base";
import { jsonFile, type TextFile, textFile, tomlFile } from "../../files/managed";
import { onStartFile } from "../../files/on-start";
import { BIN, CNI_BIN } from "../../files/places";
import type { DriverSettings, MirrorTrust } from "../driver";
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
  const { host, protocol } = new URL(mirror?.url ?? "https://none");
  const insecure = protocol === "http:";
  const place = (folder: string): { location: string; insecure: boolean } => ({
    location: `${host}${folder && "/"}${folder}`,
    insecure,
  });
  const folders = mirror ? mirrorFolders(host, mirror.redirect) : {};
  const registry = Object.entries(folders).map(([prefix, [first = "", ...others]]) => ({
    prefix,
    ...place(first),
    ...(others.length > 0 && { mirror: others.map(place) }),
  }));
  return [
    // With one registry to search, a short name such as nginx:1.27 is never ambiguous.
    tomlFile(REGISTRIES_FILE, { "unqualified-search-registries": ["docker.io"], ...(mirror && { registry }) }),
    loginFile(mirror),
    ...(mirror?.ca ? [textFile(`${CRIO_CERTIFICATES}/${host}/airlock.crt`, mirror.ca)] : []),
  ];
}
