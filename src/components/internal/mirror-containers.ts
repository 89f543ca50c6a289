import type { ContainerArgs, ProviderArgs } from "@pulumi/docker";
import { expandPath, hostPort } from "../../base";
import { isText } from "../../files/managed";
import {
  containerName,
  instanceConfig,
  REGISTRY_FOLDER,
  type RegistrySettings,
  renderRegistry,
} from "../../render/registry";
import type { Host } from "../../ssh/host";

// What the mirror is on a Docker host, as arguments for `@pulumi/docker`.

/** The Docker provider runs OpenSSH, so it gets the SSH settings as flags. */
export function dockerLoginTo({ address, ssh }: Host): ProviderArgs {
  const { user, host = address, port, privateKeyFile, knownHostsFile, configFile, agent, jump } = ssh;
  const option = (name: string, path?: string): string[] => (path ? ["-o", `${name}="${expandPath(path)}"`] : []);
  const place = port ? hostPort(host, port) : host;
  return {
    host: `ssh://${user ? `${encodeURIComponent(user)}@` : ""}${place}`,
    sshOpts: [
      ...["-o", "BatchMode=yes"],
      ...(configFile ? ["-F", configFile === "none" ? configFile : expandPath(configFile)] : []),
      ...option("IdentityFile", privateKeyFile),
      ...option("UserKnownHostsFile", knownHostsFile),
      ...option("IdentityAgent", agent),
      ...(jump?.length ? ["-J", jump.join()] : []),
    ],
  };
}

/** The same files as under systemd. An instance gets neither the other's config nor its htpasswd file. */
export function uploadsFor(
  instance: "pull" | "push",
  settings: RegistrySettings,
): { file: string; content: string; permissions: string }[] {
  const other = `${REGISTRY_FOLDER}/${instance === "pull" ? "push" : "pull"}.`;
  return renderRegistry(settings)
    .files.filter(isText)
    .filter(({ path }) => path.startsWith(`${REGISTRY_FOLDER}/`) && !path.startsWith(other))
    .map(({ path, text }) => ({ file: path, content: text, permissions: "0600" }));
}

export function containerFor(instance: "pull" | "push"): Omit<ContainerArgs, "image" | "uploads" | "volumes"> {
  return {
    name: containerName(instance),
    entrypoints: ["registry"],
    command: ["serve", instanceConfig(instance)],
    // Version 3 otherwise sends traces to a collector that is not there.
    envs: ["OTEL_TRACES_EXPORTER=none"],
    // It then needs none of Docker's firewall rules, and listens on the one address.
    networkMode: "host",
    restart: "always",
    capabilities: { drops: ["ALL"], adds: ["CAP_NET_BIND_SERVICE"] },
    securityOpts: ["no-new-privileges"],
  };
}
