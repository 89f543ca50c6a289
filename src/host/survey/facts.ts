import { posix } from "node:path";
import { type Script, sh } from "../../base/shell";
import { compareVersions, versionIn } from "../../base/versions";
import { UNITS } from "../../files/managed";
import { FIREWALLD } from "../../render/firewall";
import { CNI_FOLDER } from "../../render/network";
import { HAS_POLICY_MODULE, RUNTIME_DOMAIN } from "../../render/selinux";
import { ADDRESS_CONFIG, RUNNING_CONFIG } from "../../render/virtual-address";
import { DAEMONS } from "../../runtime/drivers";
import type { OsRelease } from "../os/systems";

/** What the host checks go by. */
export interface Facts {
  release: OsRelease;
  kernel: string;
  cgroupVersion: number;
  cpus: number;
  memoryBytes: number;
  /** Under `/var/lib`. */
  freeBytes: number;
  /** TCP ports that something listens on. */
  ports: number[];
  productId: string;
  nameservers: string[];
  /** The proxy variables that the runtime has, or would get from systemd, by their names in capitals. */
  proxy: Record<string, string>;
  /** Absent where SELinux is off. With `confinesRuntime`, the policy needs Airlock's module and lacks it. */
  selinux?: { enforcing: boolean; enforcingAtBoot: boolean; knowsContainers: boolean; confinesRuntime: boolean };
  /** Absent unless it runs or will at the next boot. */
  firewalld?: {
    state: "running" | "stopped" | "silent";
    /** The sources that its zone `trusted` has now, and those that it will have after a reload. */
    trusted: string[];
    trustedAtBoot: string[];
    /** The sources of all zones but Airlock's, after a reload. */
    zonedAtBoot: string[];
    /** By name, what each policy and active zone holds. They are listed only once Airlock has made its own. */
    listed: Map<string, string>;
  };
  /** Absent unless it is enabled. `rules` has the comment of each, and is absent if ufw did not answer. */
  ufw?: { rules?: Map<string, string> };
  /** Of `KERNEL_MODULES`, those that the kernel neither has nor can load. */
  lackingModules: string[];
  hasSudoRs: boolean;
  hasLinkedBin: boolean;
  /** Of keepalived's config and the copy that it runs with, those whose check it drops, as 2.3 does where `/bin` is a link. */
  droppedChecks: string[];
  /** Whether a unit or `rc.local` would turn swap on at boot. */
  turnsSwapOn: boolean;
  /** The names of the files in `/etc/cni/net.d`. */
  cniConfigs: string[];
  /** Whether NetworkManager runs, and is not told to leave Calico's interfaces alone. */
  managesCalicoLinks: boolean;
  /** The versions of the programs that Airlock did not install. */
  own: Record<string, string>;
}

/** The runtime needs the first, and kube-proxy and the CNI plugins the others. iptables does with either of the last two. */
const KERNEL_MODULES = [
  "overlay",
  "br_netfilter",
  "xt_comment",
  "xt_conntrack",
  "xt_MASQUERADE",
  "nft_compat",
  "ip_tables",
];
export const FIREWALL_SECONDS = 20;

/** Where the kernel's lists are missing, nothing can be told. Before Linux 5.2 the module for masquerading had another name. */
const MODULES = sh`read -r line < /proc/sys/kernel/osrelease; lists=/lib/modules/$line/modules
[ -s "$lists.dep" ] && for module in ${KERNEL_MODULES}; do
  [ -d "/sys/module/$module" ] || grep -qE "/($module|ipt_\${module#xt_})\.ko" "$lists.dep" "$lists.builtin" || echo "$module"
done`;

/** Writing a context to that file asks the loaded policy whether it is valid, and changes nothing. */
const SELINUX = sh`line=; read -r line < /sys/fs/selinux/enforce; echo "$line"
[ -z "$line" ] || {
  ! printf system_u:system_r:container_t:s0 > /sys/fs/selinux/context || echo policy
  ! printf system_u:system_r:${RUNTIME_DOMAIN}:s0 > /sys/fs/selinux/context || ${HAS_POLICY_MODULE} || echo runtime
  ! grep -qi '^SELINUX=enforcing' /etc/selinux/config || echo boot
}`;

export const SWAP_SERVICES = ["zramswap.service", "zram-config.service", "dphys-swapfile.service"];
const SWAP_AT_BOOT = sh`for link in /etc/systemd/system/*.wants/* /etc/systemd/system/*.requires/* /run/systemd/generator*/swap.target.*/*; do
  case \${link##*/} in *.swap ${SWAP_SERVICES.map((name) => sh`| ${name}`)}) echo "$link" ;; esac
done
[ ! -x /etc/rc.local ] || grep -l '^[^#]*swapon' /etc/rc.local`;

const ASK_FIREWALLD = sh`if [ -e /run/firewalld ] && systemctl is-active --quiet firewalld; then
  set -- ${FIREWALLD}/policies/airlock-*.xml; asked='firewall-cmd --zone=trusted --list-sources'
  [ ! -f "$1" ] || asked="$asked && firewall-cmd --get-active-zones && firewall-cmd --list-all-policies"
  if said=$(timeout ${FIREWALL_SECONDS} sh -c "$asked"); then echo running; echo "$said"; else echo silent; fi
elif [ -e /etc/systemd/system/multi-user.target.wants/firewalld.service ]; then echo stopped; fi`;

const OWN = DAEMONS.map(
  ({ name, unit, path, isAlwaysHosts }) => [name, isAlwaysHosts ? "" : unit, posix.basename(path)] as const,
);

const versionOf = (unit: string, program: string): Script =>
  sh`line=; read -r line < ${`${UNITS}/${unit}`}; case $line in *Airlock*) ;; *) ! command -v ${program} >/dev/null || ${program} --version 2>&1 ;; esac`;

/** Each is the body of a section of the survey. `$runtime` is the runtime's process, if it runs. */
export const FACT_SCRIPTS: Record<string, Script> = {
  release: sh`(. /etc/os-release; echo "\${ID-}|\${ID_LIKE-}|\${VERSION_ID-}")`,
  kernel: sh`read -r line < /proc/sys/kernel/osrelease; echo "$line"`,
  cgroups: sh`[ -f /sys/fs/cgroup/cgroup.controllers ] && echo 2 || echo 1`,
  cpus: sh`nproc`,
  memory: sh`read -r _ line _ < /proc/meminfo; echo "$line"`,
  disk: sh`stat -f -c '%a %S' /var/lib`,
  // The kernel walks its whole table of connections to print those files.
  ports: sh`ss -Hltn || grep -h ' 0A ' /proc/net/tcp /proc/net/tcp6`,
  product: sh`read -r line < /sys/class/dmi/id/product_uuid && echo "$line"`,
  resolver: sh`while read -r word line; do [ "$word" != nameserver ] || echo "$line"; done < /etc/resolv.conf`,
  proxy: sh`{ tr '\0' '\n' < "/proc/\${runtime-0}/environ" || systemctl show-environment; } | grep -i '^[a-z]*_proxy='`,
  selinux: SELINUX,
  firewalld: ASK_FIREWALLD,
  "firewalld at boot": sh`[ -d ${FIREWALLD} ] && grep -HoE '<source address="[^"]*|</?rule' ${FIREWALLD}/zones/*.xml`,
  ufw: sh`[ -f /etc/ufw/ufw.conf ] && grep -q '^ENABLED=yes' /etc/ufw/ufw.conf && command -v ufw > /dev/null && { LC_ALL=C timeout ${FIREWALL_SECONDS} ufw show added || echo silent; }`,
  "lacking modules": MODULES,
  "swap at boot": SWAP_AT_BOOT,
  "linked bin": sh`[ -L /bin ] && echo yes`,
  keepalived: sh`[ -L /bin ] && [ -f ${ADDRESS_CONFIG} ] && grep -lsF '"/bin/sh ' ${ADDRESS_CONFIG} ${RUNNING_CONFIG} | grep . && timeout 10 keepalived --version 2>&1`,
  sudo: sh`grep -qsF sudo-rs "$(command -v sudo)" && echo sudo-rs`,
  cni: sh`for file in ${CNI_FOLDER}/*.conf* ${CNI_FOLDER}/*.json; do [ ! -f "$file" ] || echo "\${file##*/}"; done`,
  "network manager": sh`[ -d /run/NetworkManager ] && systemctl is-active --quiet NetworkManager && ! grep -rqs '^unmanaged-devices.*cali' /etc/NetworkManager && echo manages`,
  ...Object.fromEntries(OWN.map(([name, unit, program]) => [`own ${name}`, versionOf(unit, program)])),
};

function parseFirewalld(text: string, zoneFiles: string): Facts["firewalld"] {
  const [state, trusted = ""] = text.split("\n");
  if (state !== "running" && state !== "stopped" && state !== "silent") return undefined;
  const blocks = [...text.matchAll(/^(\S+).*\n((?:[ \t].*\n?)+)/gm)];
  // A source within a rich rule does not bind a range to the zone.
  const sources = [...zoneFiles.replace(/:<rule\n.*?:<\/rule/gs, "").matchAll(/([^/]+)\.xml:<source address="(.*)/g)];
  const inZones = (fits: (zone?: string) => boolean): string[] =>
    sources.flatMap(([, zone, range = ""]) => (fits(zone) ? range : []));
  return {
    state,
    trusted: trusted.split(" "),
    trustedAtBoot: inZones((zone) => zone === "trusted"),
    zonedAtBoot: inZones((zone) => zone !== "airlock-pods"),
    listed: new Map(blocks.map(([, name = "", body = ""]) => [name, body.replace(/\s+/g, " ")])),
  };
}

function parseUfw(text: string): Facts["ufw"] {
  if (text === "" || text.endsWith("silent")) return text ? {} : undefined;
  const rules = [...text.matchAll(/^ufw (.*?)(?: comment '(.*)')?$/gm)];
  return { rules: new Map(rules.map(([, rule = "", comment = ""]) => [rule, comment])) };
}

export function parseFacts(text: (name: string) => string): Facts {
  const words = (name: string): string[] => text(name).split(/\s+/).filter(Boolean);
  const [id = "", like = "", version = ""] = text("release").split("|");
  const [blocks = 0, blockSize = 0] = words("disk").map(Number);
  return {
    release: { id, like: like.split(" "), version },
    kernel: text("kernel"),
    cgroupVersion: Number(text("cgroups")),
    cpus: Number(text("cpus")),
    memoryBytes: Number(text("memory")) * 1024,
    freeBytes: blocks * blockSize,
    ports: [...text("ports").matchAll(/^LISTEN +\d+ +\d+ +\S+:(\d+) |^ *\d+: \w+:(\w{4}) /gm)].map(([, port, hex]) =>
      Number(port ?? `0x${hex}`),
    ),
    productId: text("product"),
    nameservers: words("resolver"),
    proxy: Object.fromEntries(
      [...text("proxy").matchAll(/^(\w+)=(.*)$/gm)].map(([, name = "", value = ""]) => [name.toUpperCase(), value]),
    ),
    selinux:
      text("selinux") === ""
        ? undefined
        : {
            enforcing: words("selinux")[0] === "1",
            enforcingAtBoot: words("selinux").includes("boot"),
            knowsContainers: words("selinux").includes("policy"),
            confinesRuntime: words("selinux").includes("runtime"),
          },
    firewalld: parseFirewalld(text("firewalld"), text("firewalld at boot")),
    ufw: parseUfw(text("ufw")),
    lackingModules: words("lacking modules").filter(
      (name, _, all) => name !== "ip_tables" && (name !== "nft_compat" || all.includes("ip_tables")),
    ),
    hasSudoRs: text("sudo") === "sudo-rs",
    turnsSwapOn: text("swap at boot") !== "",
    hasLinkedBin: text("linked bin") !== "",
    droppedChecks:
      compareVersions(versionIn(text("keepalived")) ?? "0", "2.3") >= 0
        ? [ADDRESS_CONFIG, RUNNING_CONFIG].filter((path) => words("keepalived").includes(path))
        : [],
    cniConfigs: text("cni")
      .split("\n")
      .filter((name) => /\.(conf|conflist|json)$/.test(name)),
    managesCalicoLinks: text("network manager") !== "",
    own: Object.fromEntries(
      OWN.map(([name]) => [
        name,
        / v?(\d+\.\d+\.\d+)/.exec(text(`own ${name}`))?.[1] ?? (text(`own ${name}`) && "of an unknown version"),
      ]),
    ),
  };
}
