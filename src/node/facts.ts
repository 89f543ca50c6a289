import { UNITS } from "../render/files";
import { CONTAINERD, CRI_DOCKER, CRIO } from "../render/runtimes";
import { type Script, sh } from "../render/shell";
import type { Release } from "./systems";

/** What the host checks go by. */
export interface Facts {
  release: Release;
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
  selinuxEnforcing: boolean;
  hasContainerPolicy: boolean;
  /** The sources that firewalld trusts, while it runs. */
  trustedSources?: string[];
  /** The versions of the programs that Airlock did not install. */
  own: Partial<Record<(typeof OWN)[number][0], string>>;
}

const OWN = [
  ["containerd", CONTAINERD, "containerd"],
  ["cri-o", CRIO, "crio"],
  ["cri-dockerd", CRI_DOCKER, "cri-dockerd"],
  ["docker", "", "dockerd"],
] as const;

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
  selinux: sh`line=; read -r line < /sys/fs/selinux/enforce; echo "$line"; for file in /usr/share/selinux/packages/container.pp*; do [ -f "$file" ] && echo policy; done`,
  firewalld: sh`[ -e /run/firewalld ] && sources=$(timeout 10 firewall-cmd --zone=trusted --list-sources) && echo running $sources`,
  ...Object.fromEntries(OWN.map(([name, unit, program]) => [`own ${name}`, versionOf(unit, program)])),
};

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
    selinuxEnforcing: words("selinux")[0] === "1",
    hasContainerPolicy: words("selinux").includes("policy"),
    trustedSources: words("firewalld")[0] === "running" ? words("firewalld").slice(1) : undefined,
    own: Object.fromEntries(
      OWN.map(([name]) => [
        name,
        / v?(\d+\.\d+\.\d+)/.exec(text(`own ${name}`))?.[1] ?? (text(`own ${name}`) && "of an unknown version"),
      ]),
    ),
  };
}
