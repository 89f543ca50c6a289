import { BIN, CNI_BIN } from "../images/packages";
import { merge, type Tree } from "../spec/data";
import type { Login, RuntimeSpec } from "../spec/schema";
import { AT_BOOT, linesFile, type TextFile, textFile, tomlFile, unitFile } from "./files";
import { onStartCommand } from "./on-start";

export const CONTAINERD = "containerd.service";
export const CONTAINERD_CONFIG = "/etc/containerd/config.toml";
export const CRI_SOCKET = "unix:///run/containerd/containerd.sock";
/** Exactly one folder: containerd 2.2 reads a list of them as one path when it pulls. */
export const HOSTS_FOLDER = "/etc/containerd/certs.d";
export const PROXY_FILE = "/etc/airlock/containerd.env";
export const MIRROR_CA = "/etc/containerd/airlock-mirror-ca.crt";

/** Settings that turn the CRI off, move its socket, or cannot stand beside `config_path`. */
const FORBIDDEN = [
  /^disabled_plugins=.*\bcri\b/,
  /^grpc\.address=(?!"\/run\/containerd\/containerd\.sock")/,
  /\.registry\.(mirrors\.|configs\..*\.tls\.)/,
].map(({ source }) => source);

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

/** The logins that containerd reads only when it starts, by host. */
export function startupLogins(mirror?: MirrorTrust): Tree | undefined {
  return mirror?.existing && mirror.pull ? { [new URL(mirror.url).host]: { auth: { ...mirror.pull } } } : undefined;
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
    ...(logins && { mode: "600" }),
  });
}

export function containerdUnit(): TextFile {
  return unitFile(CONTAINERD, {
    Unit: { Description: "containerd, installed by Airlock", After: "network.target local-fs.target dbus.service" },
    Service: {
      Type: "notify",
      Environment: `PATH=${BIN}:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin:${CNI_BIN}`,
      EnvironmentFile: `-${PROXY_FILE}`,
      ExecStartPre: onStartCommand(CONTAINERD),
      ExecStart: `${BIN}/containerd`,
      // Containers outlive a restart of the runtime.
      KillMode: "process",
      Delegate: "yes",
      Restart: "always",
      RestartSec: "5",
      LimitNOFILE: "1048576",
      LimitNPROC: "infinity",
      TasksMax: "infinity",
      OOMScoreAdjust: "-999",
    },
    ...AT_BOOT,
  });
}

/** All that Airlock adds to the unit of a host's own containerd. */
export function containerdDropIn(): TextFile {
  const sections = { Service: { EnvironmentFile: `-${PROXY_FILE}`, ExecStartPre: onStartCommand(CONTAINERD) } };
  return { ...unitFile(`${CONTAINERD}.d/90-airlock.conf`, sections), restarts: [CONTAINERD], dropIns: undefined };
}

/** A distribution's config may look for the CNI plugins elsewhere. */
export function withOurPlugins(version: string, settings: Tree): Tree {
  const plugin = version.startsWith("1.") ? "io.containerd.grpc.v1.cri" : "io.containerd.cri.v1.runtime";
  const cni = /^(1|2\.0)\./.test(version) ? { bin_dir: CNI_BIN } : { bin_dirs: [CNI_BIN] };
  return merge({ plugins: { [plugin]: { cni } } }, settings);
}

/** It has no line without a proxy, so that a host's own proxy settings stay in force. */
export function proxyFile(proxy: RuntimeSpec["proxy"], mirrorUrl?: string): TextFile {
  const exempt = [
    "localhost",
    "127.0.0.1",
    ...(mirrorUrl ? [new URL(mirrorUrl).hostname] : []),
    ...(proxy?.noProxy ?? []),
  ];
  const values = proxy ? { HTTP_PROXY: proxy.url, HTTPS_PROXY: proxy.url, NO_PROXY: exempt.join() } : {};
  const lines = Object.entries(values).map(
    ([name, value]) => `${name}="${value.replace(/["\\$`\s]/g, encodeURIComponent)}"`,
  );
  return linesFile(PROXY_FILE, lines, { mode: "600", restarts: [CONTAINERD] });
}

export function basicAuthorization({ username, password }: Login): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}

/** containerd reads these at each pull, so a change needs no restart. */
export function mirrorFiles({ url, ca, pull, existing, redirect }: MirrorTrust): TextFile[] {
  const { origin, host } = new URL(url);
  const settings = {
    capabilities: ["pull", "resolve"],
    override_path: true,
    ...(ca && { ca: MIRROR_CA }),
    ...(pull && !existing && { header: { Authorization: basicAuthorization(pull) } }),
  };
  const hostsFile = (registry: string, folders: string[]): TextFile => {
    const servers = folders.map((folder) => `${origin}/v2${folder && "/"}${folder}`);
    // `server` prevents a fallback to upstream, and containerd 1.6 ignores a file that has no `host` table.
    const data = { server: servers[0], ...settings, host: Object.fromEntries(servers.map((each) => [each, settings])) };
    return tomlFile(`${HOSTS_FOLDER}/${registry}/hosts.toml`, data, { mode: "600" });
  };
  // An image may come from the mirror's own registry, and then the folders must not hide the targets' full paths.
  const folders = { ...redirect, [host]: ["", ...(redirect[host] ?? []).filter(Boolean)] };
  const { [host]: own = [], ...others } = folders;
  return [
    ...(ca ? [textFile(MIRROR_CA, ca)] : []),
    hostsFile(host, own),
    ...Object.entries(others).map(([registry, each]) => hostsFile(registry, each)),
  ];
}
