import { type Binary, type HostConfig, type TextFile, textFile, yamlFile } from "../files/managed";
import { onStartCommand, onStartFile } from "../files/on-start";
import { REGISTRY_BIN } from "../files/places";
import { AFTER_NETWORK, AT_BOOT, unitFile } from "../files/units";
import { mirrorMachines } from "../spec/mirror-machines";
import type { MirrorSpec } from "../spec/schema/cluster";

export const REGISTRY_USER = "airlock-registry";
export const REGISTRY_FOLDER = "/etc/airlock/registry";
const TLS_CERTIFICATE = `${REGISTRY_FOLDER}/tls.crt`;
const TLS_KEY = `${REGISTRY_FOLDER}/tls.key`;
export const REGISTRY_STORAGE = "/var/lib/airlock-registry";
/** Holds the storage on a Docker host. */
export const REGISTRY_VOLUME = "airlock-registry";

/** Distribution's htpasswd has no roles, so a read-only instance and a writable one share one storage folder. */
const INSTANCES = ["pull", "push"] as const;
type Instance = (typeof INSTANCES)[number];
const unitOf = (instance: Instance): string => `airlock-registry-${instance}.service`;
export const REGISTRY_UNITS = INSTANCES.map(unitOf);

/** Of an instance that runs in Docker. */
export const containerName = (instance: Instance): string => `airlock-registry-${instance}`;
export const instanceConfig = (instance: Instance): string => `${REGISTRY_FOLDER}/${instance}.yaml`;
export const PULL_LOGINS = `${REGISTRY_FOLDER}/pull.htpasswd`;

/** Each generation has names of its own, so that the registry can accept two at once. */
export function mirrorUser(instance: Instance, generation: number): string {
  return `airlock-${instance}${generation === 1 ? "" : `-${generation}`}`;
}

export interface RegistrySettings
  extends Pick<MirrorSpec, "version" | "port" | "pushPort" | "tls" | "anonymousPull" | "loginGeneration"> {
  address: string;
  programs: Binary[];
  server: { certificate: string; privateKey: string };
  passwordHashes: Record<Instance, string>;
  /** The htpasswd line of the login that nodes had before, or nothing. */
  formerLogin: string;
}

export function mirrorUrl(address: string, port: number, tls: boolean): string {
  return `${tls ? "https" : "http"}://${address}:${port}`;
}

/** As it stands in the images' names, which leave out a scheme's default port. */
export function mirrorHost({ address, port, tls }: Pick<RegistrySettings, "address" | "port" | "tls">): string {
  return new URL(mirrorUrl(address, port, tls)).host;
}

/** The URLs from which nodes pull. The first is in the images' names. */
export function pullUrlsOf(mirror: MirrorSpec | undefined): string[] {
  if (mirror?.url) return [mirror.url, ...(mirror.replicas ?? []).map(({ url }) => url)];
  return mirror ? mirrorMachines(mirror).map(({ machine }) => mirrorUrl(machine.address, mirror.port, mirror.tls)) : [];
}

function instanceFiles(instance: Instance, settings: RegistrySettings): TextFile[] {
  const { address, passwordHashes, tls } = settings;
  const readOnly = instance === "pull";
  const open = readOnly && settings.anonymousPull;
  const config = instanceConfig(instance);
  const htpasswd = `${REGISTRY_FOLDER}/${instance}.htpasswd`;
  const users: readonly Instance[] = readOnly ? INSTANCES : ["push"];
  const placement = { mode: "640", group: REGISTRY_USER, restarts: [unitOf(instance)] };
  const data = {
    version: "0.1",
    log: { level: "warn", accesslog: { disabled: true } },
    storage: {
      filesystem: { rootdirectory: REGISTRY_STORAGE },
      ...(readOnly && { maintenance: { readonly: { enabled: true }, uploadpurging: { enabled: false } } }),
      ...(!readOnly && { delete: { enabled: true } }),
    },
    http: {
      addr: `${address}:${readOnly ? settings.port : settings.pushPort}`,
      ...(tls && { tls: { certificate: TLS_CERTIFICATE, key: TLS_KEY } }),
    },
    // Version 3 can take an index whose other platforms are missing, so that a tag keeps its upstream digest.
    ...(!settings.version.startsWith("2.") && { validation: { manifests: { indexes: { platforms: "none" } } } }),
    ...(!open && { auth: { htpasswd: { realm: "airlock", path: htpasswd } } }),
  };
  const current = users.map((user) => `${mirrorUser(user, settings.loginGeneration)}:${passwordHashes[user]}\n`);
  const entries = current.join("") + (readOnly ? settings.formerLogin : "");
  return [
    yamlFile(config, [data], placement),
    ...(open ? [] : [textFile(htpasswd, entries, { ...placement, secret: true })]),
    onStartFile(unitOf(instance), [config, htpasswd, TLS_CERTIFICATE, TLS_KEY]),
    unitFile(unitOf(instance), {
      Unit: {
        Description: `Image mirror (${instance}), installed by Airlock`,
        ...AFTER_NETWORK,
        StartLimitIntervalSec: "0",
      },
      Service: {
        User: REGISTRY_USER,
        // Version 3 otherwise sends traces to a collector that is not there.
        Environment: "OTEL_TRACES_EXPORTER=none",
        ExecStartPre: onStartCommand(unitOf(instance)),
        ExecStart: `${REGISTRY_BIN}/registry serve ${config}`,
        Restart: "always",
        RestartSec: "2",
        StateDirectory: REGISTRY_USER,
        StateDirectoryMode: "0750",
        AmbientCapabilities: "CAP_NET_BIND_SERVICE",
        CapabilityBoundingSet: "CAP_NET_BIND_SERVICE",
        NoNewPrivileges: "yes",
        ProtectSystem: "strict",
        ProtectHome: "yes",
        PrivateTmp: "yes",
      },
      ...AT_BOOT,
    }),
  ];
}

export function renderRegistry(settings: RegistrySettings): HostConfig {
  const { programs, server, tls } = settings;
  const placement = { mode: "640", group: REGISTRY_USER, restarts: REGISTRY_UNITS };
  const certificate = [
    textFile(TLS_CERTIFICATE, server.certificate, placement),
    textFile(TLS_KEY, server.privateKey, { ...placement, secret: true }),
  ];
  return {
    files: [
      ...programs.map((program) => ({ ...program, mode: "755", isPublic: true, restarts: REGISTRY_UNITS })),
      ...(tls ? certificate : []),
      ...INSTANCES.flatMap((instance) => instanceFiles(instance, settings)),
    ],
    units: REGISTRY_UNITS,
    ownedFolders: [REGISTRY_FOLDER],
  };
}
