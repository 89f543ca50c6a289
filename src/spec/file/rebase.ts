import { mapValues, rebasePath } from "../../base";
import type { LocatedSpec, SshOptions } from "../schema/cluster";
import type { OsSpec } from "../schema/os";
import { rebaseIssuers } from "./issuers";

/** Restates the paths of the local files in `holder.os`, which are relative to `folder`. */
export function rebaseOs<T extends { os?: OsSpec }>(holder: T, folder: string): T {
  const { os } = holder;
  if (!os) return holder;
  const files = os.files.map((file) => (file.source ? { ...file, source: rebasePath(file.source, folder) } : file));
  return { ...holder, os: { ...os, files, trustedCaFiles: os.trustedCaFiles.map((path) => rebasePath(path, folder)) } };
}

export function rebase(spec: LocatedSpec, folder: string): LocatedSpec {
  const paths = <T extends object>(holder: T, ...keys: (keyof T)[]): T =>
    mapValues(holder as Record<string, unknown>, (value, key) =>
      keys.includes(key as keyof T) ? rebasePath(String(value), folder) : value,
    ) as T;
  const sshPaths = ({ jump, ...ssh }: SshOptions): SshOptions => ({
    ...paths(ssh, "privateKeyFile", "knownHostsFile", ...(ssh.configFile === "none" ? [] : ["configFile" as const])),
    ...(jump && {
      jump: jump.map((hop) => (typeof hop === "string" ? hop : paths(hop, "privateKeyFile", "knownHostsFile"))),
    }),
  });
  const login = <T extends { ssh?: SshOptions }>(holder: T): T =>
    holder.ssh ? { ...holder, ssh: sshPaths(holder.ssh) } : holder;
  const machine = <T extends { ssh?: SshOptions; os?: OsSpec }>(holder: T): T => login(rebaseOs(holder, folder));
  const all = (list: string[]): string[] => list.map((path) => rebasePath(path, folder));
  const { mirror, upstream, images, carry, signatures } = spec;
  const { operator } = carry;
  return {
    ...machine(paths(spec, "bundle", "lock", "publicKeyFile")),
    ...(mirror && {
      mirror: {
        ...paths(mirror, "caFile"),
        ...(mirror.host && { host: machine(mirror.host) }),
        ...(mirror.hosts && { hosts: mirror.hosts.map(machine) }),
        ...(mirror.container && { container: paths(mirror.container, "from") }),
        ...(mirror.via && { via: login(mirror.via) }),
      },
    }),
    ...(signatures && {
      signatures: {
        ...signatures,
        require: signatures.require.map((each) => ({ ...each, publicKeyFiles: all(each.publicKeyFiles) })),
      },
    }),
    ...(spec.externalEtcd && { externalEtcd: paths(spec.externalEtcd, "caFile", "certFile", "keyFile") }),
    ...(spec.backups?.copyTo && { backups: { ...spec.backups, copyTo: login(spec.backups.copyTo) } }),
    apiServer: rebaseIssuers(spec.apiServer, folder),
    images: {
      ...images,
      overrides: mapValues(images.overrides, (override) => override && paths(override, "from")),
      extra: images.extra.map((extra) => (typeof extra === "string" ? extra : paths(extra, "from"))),
      fromDocker: images.fromDocker.map((each) => (each.host ? { ...each, host: login(each.host) } : each)),
    },
    addons: spec.addons.map((addon) => ({
      ...paths(addon, "manifest", "kustomize", "chart"),
      valuesFiles: all(addon.valuesFiles),
    })),
    carry: {
      ...carry,
      ...{ manifests: all(carry.manifests), charts: all(carry.charts), packages: all(carry.packages) },
      ...(operator && {
        operator: {
          ...operator,
          ...{ node: paths(operator.node, "from"), pulumi: paths(operator.pulumi, "from") },
          plugins: operator.plugins.map((plugin) => paths(plugin, "from")),
          files: all(operator.files),
        },
      }),
    },
    controlPlanes: spec.controlPlanes.map(machine),
    workers: spec.workers.map(machine),
    upstream: {
      ...upstream,
      archives: all(upstream.archives),
      binaries: mapValues(upstream.binaries, (path) => path && rebasePath(path, folder)),
    },
  };
}
