import { familyOf, fieldOf, isRegistryHost, isUnknown, omit } from "../../base";
import { mergeSsh } from "../merge-ssh";
import { type MirrorMachine, mirrorMachines } from "../mirror-machines";
import type { Problem } from "../problems";
import type { MirrorSpec, SshOptions } from "../schema/cluster";
import { rule } from "./rule";

function checkMirrorMachine(
  { path, machine: host }: MirrorMachine,
  all: MirrorMachine[],
  mirror: MirrorSpec,
  shared?: SshOptions,
): Problem[] {
  const address = fieldOf(host, "address");
  const first = all.find(({ machine }) => fieldOf(machine, "address") === address);
  return [
    ...rule([...path, "address"], address, () => {
      if (first?.path !== path) return "another machine of the mirror has this address";
      return (
        familyOf(address) === 6 &&
        "must be IPv4, since it becomes part of each image's name; or give a registry's name as url"
      );
    }),
    ...rule(["container"], [host, shared], () => {
      // With a key file of its own, a shared passphrase or host key does not keep OpenSSH from logging in.
      const inherited = host.ssh?.privateKeyFile ? omit(shared ?? {}, "passphrase", "hostKey") : shared;
      const login = mergeSsh(inherited, host.ssh);
      const { privateKey, password, passphrase, hostKey, jump = [] } = login;
      const isOurOwn = privateKey || password || passphrase || hostKey || jump.some((hop) => typeof hop !== "string");
      return (
        mirror.container &&
        isOurOwn &&
        "the Docker provider logs in with OpenSSH, so this host cannot use privateKey, password, passphrase or hostKey; use a key file or an agent, and known_hosts, and write each jump host as a string"
      );
    }),
  ];
}

export function checkMirror(mirror: MirrorSpec, shared?: SshOptions): Problem[] {
  if (isUnknown(mirror)) return [];
  const { url, port, pushPort } = mirror;
  const [host, machines] = [mirror.host ?? mirror.hosts, mirrorMachines(mirror)];
  return [
    ...rule([], [], () => !host === !url && "give either host (Airlock runs the registry) or url (an existing one)"),
    ...rule(
      ["hosts"],
      [],
      () => mirror.host && mirror.hosts && "give either host or hosts; put the machine of host first",
    ),
    ...rule(["url"], url, () => {
      const name = url && new URL(url).host;
      return (
        name &&
        !isRegistryHost(name) &&
        `a runtime reads ${name}/... as an image at Docker Hub; use the registry's full name or its address`
      );
    }),
    ...machines.flatMap((each) => checkMirrorMachine(each, machines, mirror, shared)),
    ...rule(["pushPort"], [port, pushPort], () => port === pushPort && "must differ from port"),
    ...(["caGeneration", "loginGeneration"] as const).flatMap((key) =>
      rule(
        [key],
        mirror[key],
        () => url && mirror[key] > 1 && "can be used only with host; for an existing registry, change caFile or pull",
      ),
    ),
    ...rule(["ca"], [], () => mirror.ca && mirror.caFile && "give either ca or caFile"),
    ...rule(["openFirewall"], mirror.openFirewall, () => mirror.openFirewall && !host && "can be used only with host"),
    ...rule(["container"], [], () => mirror.container && !host && "can be used only with host"),
    ...rule(["container"], [], () => mirror.container && machines.length > 1 && "cannot be used with several hosts"),
    ...rule(["proxy"], [], () => mirror.proxy && mirror.via && "give either proxy or via"),
    ...rule(["push"], mirror.readOnly, () => mirror.readOnly && mirror.push && "cannot be used with readOnly"),
    ...(["caFile", "ca", "pushUrl", "pull", "push", "readOnly", "claims", "replicas"] as const).flatMap((key) =>
      rule(
        [key],
        key === "readOnly" ? mirror.readOnly : [],
        () => host && !url && mirror[key] && "can be used only with url; with host, Airlock manages this itself",
      ),
    ),
  ];
}
