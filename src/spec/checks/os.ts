import { posix } from "node:path";
import { familyOf, fieldOf, hasUnknown, isUnknown, rangesOf } from "../../base";
import * as at from "../../files/places";
import { bindUnitPath, UNITS } from "../../files/units";
import { DRIVERS, RUNTIME_UNITS } from "../../runtime/drivers";
import { mirrorMachines } from "../mirror-machines";
import { NODE_SYSCTLS, OTHER_PLUGINS, REQUIRED_IPV6_SYSCTLS, STATIC_PODS, USUAL_PLUGINS } from "../names";
import { type Problem, under } from "../problems";
import type { ClusterSpec } from "../schema/cluster";
import { type DataDisksSpec, FOLDERS } from "../schema/disks";
import type { OsSpec } from "../schema/os";
import { rule } from "./rule";

const MOST_FILES = 200;

const isWithin = (path: string, places: readonly string[]): boolean =>
  places.some((place) => path === place || path.startsWith(`${place}/`) || place.startsWith(`${path}/`));
const inFolder = (folder: string, names: readonly string[]): string[] => names.map((name) => `${folder}/${name}`);

/** With a file in a folder, or in place of a folder above it, each counts as taken. */
const MANAGED: [places: string[], advice: string][] = [
  [
    ["/etc/airlock", "/usr/local/lib/airlock", at.STATE, `${at.STATE}-registry`, at.REVIEWER_SUDO],
    "choose another path",
  ],
  [[at.PKI, at.ETCD_DATA, at.KUBELET_KUBECONFIG, at.ADMIN_KUBECONFIG, ...at.POD_KUBECONFIGS], "choose another path"],
  [inFolder(at.KUBERNETES, ["super-admin.conf", "bootstrap-kubelet.conf"]), "choose another path"],
  [STATIC_PODS.map((name) => `${at.MANIFESTS}/${name}.yaml`), "use extraArgs, extraVolumes or patches"],
  [[at.KUBELET_CONFIG, at.KUBELET_FLAGS, posix.dirname(at.KUBELET_CERTIFICATE)], "use kubelet or kubeletArgs"],
  [[...DRIVERS.map(({ config }) => config), at.CRICTL_CONFIG], "use runtime.settings"],
  [inFolder(UNITS, [at.KUBELET, ...RUNTIME_UNITS]), "put your settings into a drop-in, in the unit's .d folder"],
  [[at.FSTAB, at.SWAP_MASK], "put a mount unit into /etc/systemd/system"],
  [inFolder(at.CNI_BIN, [...USUAL_PLUGINS, ...OTHER_PLUGINS]), "use upstream.binaries"],
];
const PROGRAMS =
  /^\/usr\/local\/bin\/(kube(adm|let|ctl)|containerd.*|ctr|cri(o.*|ctl|-dockerd)|runc|conmon.*|crun|pinns)$/;
/** In folders that the host shares, Airlock's files have its name. */
const NAMED =
  /^\/(etc\/(systemd|sysctl\.d|modules-load\.d|cni|firewalld|crio|contain|docker|pki)|usr\/local\/share).*airlock/;
const REDIRECTS = /^\/etc\/containerd\/certs\.d\/[^/]+\/hosts\.toml$/;

/** Why `os.files` may not have this path. */
export function pathFault(path: string): string | undefined {
  if (isWithin(path, ["/proc", "/sys", "/dev", "/run", "/var/run"]))
    return "a file there does not last past a reboot; for a kernel parameter, use os.sysctls";
  const [, advice] = MANAGED.find(([places]) => isWithin(path, places)) ?? [];
  if (advice) return `Airlock manages this path itself; ${advice}`;
  if (PROGRAMS.test(path)) return "Airlock manages this path itself; use upstream.binaries";
  if (REDIRECTS.test(path)) return "Airlock manages this path itself; use mirror and images.passThrough";
  return NAMED.test(path) ? "Airlock keeps names with `airlock` in this folder for itself; choose another" : undefined;
}

function checkSysctls({ sysctls }: OsSpec, needed: Record<string, string>): Problem[] {
  return Object.entries(isUnknown(sysctls) ? {} : needed).flatMap(([name, value]) =>
    rule(
      ["sysctls", name],
      [],
      () => String(sysctls[name] ?? value) !== value && `Kubernetes needs it at ${value} on every node; remove it`,
    ),
  );
}

function checkFiles({ files }: OsSpec): Problem[] {
  if (isUnknown(files)) return [];
  if (files.length > MOST_FILES) return [{ path: ["files"], message: `may hold at most ${MOST_FILES} files` }];
  const paths = files.map((file) => fieldOf(file, "path"));
  return files.flatMap((file, index) => {
    if (isUnknown(file)) return [];
    const { path, content, source, mode } = file;
    const twin = paths.findIndex((other) => isWithin(path, [other]));
    return under(
      ["files", index],
      [
        ...rule(["path"], path, () => pathFault(path)),
        ...rule(["path"], path, () => twin < index && `it collides with the path of files[${twin}]`),
        ...rule([], [], () => (content === undefined) === (source === undefined) && "give either content or source"),
        ...rule(["mode"], mode, () => mode && /[2367]$/.test(mode) && "would let every user change the file"),
      ],
    );
  });
}

/** `role` says which kind of machine gets it. The mirror's runs no Kubernetes. */
export function checkOs(os: OsSpec | undefined, role: "node" | "mirror" = "node", podCidr: string = ""): Problem[] {
  if (os === undefined || isUnknown(os)) return [];
  const hasIpv6 = podCidr !== "" && !hasUnknown(podCidr) && rangesOf(podCidr).map(familyOf).includes(6);
  const names = isUnknown(os.hostsEntries) ? [] : Object.keys(os.hostsEntries);
  return under(
    ["os"],
    [
      ...checkFiles(os),
      ...rule(
        ["hostsEntries"],
        os.files,
        () =>
          names.length > 0 &&
          os.files.some(({ path }) => path === "/etc/hosts") &&
          "os.files writes /etc/hosts too; remove one of the two",
      ),
      ...(role === "node" ? checkSysctls(os, { ...NODE_SYSCTLS, ...(hasIpv6 && REQUIRED_IPV6_SYSCTLS) }) : []),
      ...names.flatMap((name) =>
        rule(["hostsEntries", name], [], () => {
          if (/^[\d.]+$/.test(name)) return "write the name first and then its address, as in ntp.site: 10.20.0.2";
          return name.toLowerCase() === "localhost" && "too much depends on where this name leads; remove it";
        }),
      ),
    ],
  );
}

export function checkNodesOs(key: string, nodes: { os?: OsSpec }[], podCidr?: string): Problem[] {
  return (isUnknown(nodes) ? [] : nodes).flatMap((node, index) =>
    under([key, index], checkOs(fieldOf(node, "os"), "node", podCidr)),
  );
}

/** A mount unit of the user's is fine for a disk at the folder itself. With the disk elsewhere, that unit is Airlock's. */
function checkMountUnits(os: OsSpec | undefined, disks: DataDisksSpec[]): Problem[] {
  const files = os && fieldOf(os, "files");
  if (!files || isUnknown(files) || hasUnknown(disks)) return [];
  const isBound = (kind: at.DataKind, folder: string): boolean =>
    disks.some(({ [kind]: disk }) => disk && !`${folder}/`.startsWith(`${disk}/`));
  return files.flatMap((file, index) => {
    const path = fieldOf(file, "path");
    return rule(["os", "files", index, "path"], path, () => {
      const kind = at.DATA_KINDS.find((each) =>
        FOLDERS[each].some((folder) => bindUnitPath(folder) === path && isBound(each, folder)),
      );
      return kind && `Airlock manages this path itself, for dataDisks.${kind}; remove one of the two`;
    });
  });
}

function checkClusterMounts(spec: ClusterSpec): Problem[] {
  if (hasUnknown(spec.dataDisks)) return [];
  const nodes = (["controlPlanes", "workers"] as const).flatMap((key) =>
    (isUnknown(spec[key]) ? [] : spec[key]).flatMap((node, index) => {
      if (isUnknown(node) || isUnknown(node.dataDisks)) return [];
      const disks = { ...spec.dataDisks, ...node.dataDisks, ...(key === "workers" && { etcd: false as const }) };
      return { place: [key, index], os: node.os, disks };
    }),
  );
  return [
    ...checkMountUnits(
      spec.os,
      nodes.map(({ disks }) => disks),
    ),
    ...nodes.flatMap(({ place, os, disks }) => under(place, checkMountUnits(os, [disks]))),
  ];
}

export function checkClusterOs(spec: ClusterSpec): Problem[] {
  const podCidr = fieldOf(spec.network, "podCidr");
  const addresses = [spec.controlPlanes, spec.workers].flatMap((nodes) =>
    isUnknown(nodes) ? [] : nodes.map((node) => fieldOf(node, "address")),
  );
  const ofMirror = mirrorMachines(spec.mirror).flatMap(({ path, machine }) => {
    const [os, address] = [fieldOf(machine, "os"), fieldOf(machine, "address")];
    const isNode = (): string | false | undefined =>
      os && addresses.includes(address) && "this machine is a node too, so put these settings into the os of that node";
    return under(["mirror", ...path], [...rule(["os"], address, isNode), ...checkOs(os, "mirror")]);
  });
  return [
    ...checkOs(spec.os, "node", podCidr),
    ...ofMirror,
    ...checkNodesOs("controlPlanes", spec.controlPlanes, podCidr),
    ...checkNodesOs("workers", spec.workers, podCidr),
    ...checkClusterMounts(spec),
  ];
}
