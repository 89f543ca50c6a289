import { type Script, sh } from "../../base";
import type { TrustStore } from "../../render/os";
import { probe } from "../survey/probe";
import type { Survey } from "../survey/survey";

/** What differs between the families of Linux. */
interface System {
  name: string;
  /** The values of `ID` and `ID_LIKE` in `/etc/os-release`. */
  ids: string[];
  /** The oldest release of each `ID` whose systemd and kernel will do. */
  oldest: Record<string, number>;
  extension: ".deb" | ".rpm";
  /** Installs the files in `"$@"`, with no repository. A package that the host has in a later version stays. */
  install: Script;
  /** The package of each tool, where that is not its name. */
  packages: Record<string, string>;
  /** The package with the kernel's modules for containers, where `KERNEL` stands for its release. */
  modules: string;
  /** The package with SELinux's policy for containers. */
  containerPolicy: string;
  trustStore: TrustStore;
}

/** Unlike dpkg by itself, apt finds the order, and changes nothing when a dependency is missing. */
const APT = sh`folder=$(mktemp -d -p /run); count=0
for file; do
  held=$(dpkg-query -W -f '\${db:Status-Status} \${Version}' "$(dpkg-deb -f "$file" Package)" 2>/dev/null) || true
  case $held in "installed "*) ! dpkg --compare-versions "\${held#* }" ge "$(dpkg-deb -f "$file" Version)" || continue ;; esac
  count=$((count + 1)); ln -s "$file" "$folder/$count.deb"
done
[ "$count" = 0 ] || DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-remove --no-install-recommends ${[
  "Dir::Etc::SourceList=/dev/null",
  "Dir::Etc::SourceParts=/dev/null",
  "Dir::Cache::pkgcache=",
  "Dir::Cache::srcpkgcache=",
  "APT::Sandbox::User=root",
  "DPkg::Lock::Timeout=300",
  "DPkg::Options::=--force-confold",
].flatMap((setting) => ["-o", setting])} "$folder"/*.deb
rm -r "$folder"`;
const RPM = sh`for file; do
  shift; rpm --upgrade --test --nodeps "$file" 2>&1 | grep -q 'already installed' || set -- "$@" "$file"
done
[ $# = 0 ] || rpm --upgrade "$@"`;

export const SYSTEMS: System[] = [
  {
    name: "Debian or Ubuntu",
    ids: ["debian", "ubuntu"],
    oldest: { debian: 11, ubuntu: 20 },
    extension: ".deb",
    install: APT,
    modules: "linux-modules-extra-KERNEL on Ubuntu, or the full linux-image-KERNEL",
    containerPolicy: "selinux-policy-default with its container module",
    trustStore: { folder: "/usr/local/share/ca-certificates", command: ["update-ca-certificates", "--fresh"] },
    packages: { ip: "iproute2", nsenter: "util-linux" },
  },
  {
    name: "the RHEL family",
    ids: ["rhel", "centos", "fedora"],
    oldest: { rhel: 8, centos: 8, rocky: 8, almalinux: 8, ol: 8 },
    extension: ".rpm",
    install: RPM,
    modules: "kernel-modules-extra-KERNEL",
    containerPolicy: "container-selinux",
    trustStore: { folder: "/etc/pki/ca-trust/source/anchors", command: ["update-ca-trust", "extract"] },
    packages: {
      ip: "iproute",
      iptables: "iptables-nft",
      conntrack: "conntrack-tools",
      nsenter: "util-linux",
      mount: "util-linux",
    },
  },
  {
    name: "SUSE",
    ids: ["suse", "sles", "opensuse"],
    oldest: { sles: 15, "opensuse-leap": 15 },
    extension: ".rpm",
    install: RPM,
    modules: "kernel-default in place of kernel-default-base",
    containerPolicy: "container-selinux",
    trustStore: { folder: "/etc/pki/trust/anchors", command: ["update-ca-certificates"] },
    packages: { ip: "iproute2", conntrack: "conntrack-tools", nsenter: "util-linux", mount: "util-linux" },
  },
];

export const osRelease = probe(
  "release",
  sh`(. /etc/os-release; echo "\${ID-}|\${ID_LIKE-}|\${VERSION_ID-}")`,
  (text) => {
    const [id = "", like = "", version = ""] = text.split("|");
    return { id, like: like.split(" "), version };
  },
);

export const sudoRs = probe(
  "sudo",
  sh`grep -qsF sudo-rs "$(command -v sudo)" && echo sudo-rs`,
  (text) => text === "sudo-rs",
);

export function systemOf(survey: Survey): System | undefined {
  const { id, like } = osRelease.of(survey);
  return SYSTEMS.find(({ ids }) => [id, ...like].some((each) => ids.includes(each)));
}

export const NODE_TOOLS = ["ip", "iptables", "mount", "nsenter", "conntrack"];
export const HOST_TOOLS = ["systemctl", "systemd-run", "sha256sum", "base64", "sed", "grep", "find"];
