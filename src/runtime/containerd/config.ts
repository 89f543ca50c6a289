import { basicCredentials, compareVersions, merge, type Tree } from "../../base";
import { type TextFile, textFile, tomlFile } from "../../files/managed";
import { onStartFile } from "../../files/on-start";
import { CNI_BIN } from "../../files/places";
import { type DriverSettings, hostsOf, type MirrorTrust, urlsOf } from "../driver";
import { mirrorFolders, PROXY_FILE, runtimeDropIn, runtimeUnit } from "../unit-files";

export const CONTAINERD_CONFIG = "/etc/containerd/config.toml";
export const CONTAINERD = "containerd.service";
export const CONTAINERD_SOCKET = "/run/containerd/containerd.sock";
/** Exactly one folder: containerd 2.2 reads a list of them as one path when it pulls. */
export const HOSTS_FOLDER = "/etc/containerd/certs.d";

export const DROP_IN_FOLDER = "/etc/containerd/conf.d";

export const defaultImportsOf = (version: string): string[] | undefined =>
  compareVersions(version, "2.3.9") >= 0 ? [`${DROP_IN_FOLDER}/*.toml`] : undefined;

/** Settings that turn the CRI off, move its socket, or cannot stand beside `config_path`. */
const FORBIDDEN = [
  /^disabled_plugins=.*\bcri\b/,
  /^(grpc|plugins\."io\.containerd\.server\.v1\.grpc")\.address=(?!"\/run\/containerd\/containerd\.sock")/,
  /\.registry\.(mirrors\.|configs\..*\.tls\.)/,
].map(({ source }) => source);

/** The logins that containerd reads only when it starts, by host. */
export function startupLogins(mirror?: Omit<MirrorTrust, "redirect">): Tree | undefined {
  if (!mirror?.existing || !mirror.pull) return undefined;
  return Object.fromEntries(hostsOf(mirror).map((host) => [host, { auth: { ...mirror.pull } }]));
}

export function containerdConfig(version: string, sandboxImage: string, settings: Tree, logins?: Tree): TextFile {
  const registry = { config_path: HOSTS_FOLDER, ...(logins && { configs: logins }) };
  const runc = { runtime_type: "io.containerd.runc.v2", options: { SystemdCgroup: true } };
  const containerd = { runtimes: { runc } };
  const ours = version.startsWith("1.")
    ? { version: 2, plugins: { "io.containerd.grpc.v1.cri": { sandbox_image: sandboxImage, registry, containerd } } }
    : {
        // 2.3 and later have a version 4, and still read version 3.
        version: 3,
        plugins: {
          "io.containerd.cri.v1.images": { pinned_images: { sandbox: sandboxImage }, registry },
          "io.containerd.cri.v1.runtime": { containerd },
        },
      };
  return tomlFile(CONTAINERD_CONFIG, merge(settings, ours), {
    restarts: [CONTAINERD],
    shared: true,
    forbids: FORBIDDEN,
    dropIns: version.startsWith("1.") ? "containerd-1" : "containerd-2",
    defaultImports: defaultImportsOf(version),
    ...(logins && { mode: "600" }),
  });
}

const criTable = (version: string, table: Tree): Tree => ({
  plugins: { [version.startsWith("1.") ? "io.containerd.grpc.v1.cri" : "io.containerd.cri.v1.runtime"]: table },
});

export function containerdFiles(all: DriverSettings): TextFile[] {
  const { version, sandboxImage, settings, mirror, adopted, selinux } = all;
  const hasOneFolder = /^(1|2\.0)\./.test(version);
  const defaults = {
    // A distribution's config may look for the CNI plugins elsewhere.
    ...(adopted && { cni: hasOneFolder ? { bin_dir: CNI_BIN } : { bin_dirs: [CNI_BIN] } }),
    ...(selinux && { enable_selinux: true }),
  };
  const whole = adopted || selinux ? merge(criTable(version, defaults), settings) : settings;
  const config = containerdConfig(version, sandboxImage, whole, startupLogins(mirror));
  // Beside the list, the older setting would win.
  const forbids = [...FORBIDDEN, ...(hasOneFolder ? [] : [/\.cni\.bin_dir=(?!"")/.source])];
  const dropIns = config.defaultImports && DROP_IN_FOLDER;
  return [
    // The host's own settings may hold a login.
    adopted ? { ...config, mode: "600", forbids } : config,
    adopted ? runtimeDropIn(CONTAINERD) : runtimeUnit(CONTAINERD, "containerd"),
    onStartFile(CONTAINERD, [CONTAINERD_CONFIG, PROXY_FILE], CONTAINERD_CONFIG, dropIns),
  ];
}

/** containerd reads these at each pull, so a change needs no restart. */
export function containerdMirrorFiles(mirror: MirrorTrust): TextFile[] {
  const { url, fallbacks, ca, pull, existing } = mirror;
  const { host } = new URL(url);
  const caFile = `${HOSTS_FOLDER}/${host}/airlock.crt`;
  const settings = {
    capabilities: ["pull", "resolve"],
    override_path: true,
    // By default it waits 30 s for each blob before it tries the next machine. It knows this key from 2.1.
    ...(fallbacks && { dial_timeout: "3s" }),
    ...(ca && { ca: caFile }),
    ...(pull && !existing && { header: { Authorization: `Basic ${basicCredentials(pull)}` } }),
  };
  const hostsFile = (registry: string, folders: string[]): TextFile => {
    const servers = urlsOf(mirror).flatMap((each) =>
      folders.map((folder) => `${new URL(each).origin}/v2${folder && "/"}${folder}`),
    );
    // `server` prevents a fallback to upstream, and containerd 1.6 ignores a file that has no `host` table.
    const data = { server: servers[0], ...settings, host: Object.fromEntries(servers.map((each) => [each, settings])) };
    return tomlFile(`${HOSTS_FOLDER}/${registry}/hosts.toml`, data, { mode: "600" });
  };
  const { [host]: own = [], ...others } = mirrorFolders(mirror);
  return [
    ...(ca ? [textFile(caFile, ca)] : []),
    hostsFile(host, own),
    ...Object.entries(others).map(([registry, each]) => hostsFile(registry, each)),
  ];
}
