import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { must } from "../command";
import { debianVersions } from "../sources/debian";
import type { Files } from "./archive";
import { copies } from "./binaries";
import type { Image } from "./publish";

/** Folders of real programs. Those of etcd and CoreDNS go by their images' tags. */
export interface Ingredients {
  debian: string;
  kubernetes: string;
  pause: [tag: string, folder: string];
  etcd: [tag: string, folder: string][];
  coredns: [tag: string, folder: string];
}

/** The file capability cap_net_bind_service=ep, with which a user other than root may listen on port 53. */
const mayBindLowPorts = { "SCHILY.xattr.security.capability": "\x01\0\0\x02\0\x04".padEnd(20, "\0") };

export const skeleton: Files = {
  "etc/passwd": { text: "root:x:0:0:root:/:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n" },
  "etc/group": { text: "root:x:0:\nnogroup:x:65534:\n" },
  tmp: { folderMode: 0o1777 },
};

/** The loader and libraries that some of Debian's programs need. */
export async function librariesOf(debian: string, programs: string[]): Promise<Files> {
  const listing = await must(["chroot", debian, "/usr/bin/ldd", ...programs]);
  const paths = [...new Set(listing.match(/\/\S+(?= \(0x)/g))];
  // Their links are absolute, so they must be followed inside the tree.
  const targets = (await must(["chroot", debian, "/usr/bin/realpath", ...paths])).trim().split("\n");
  return Object.fromEntries(paths.map((path, at) => [path.slice(1), { copy: join(debian, targets[at] ?? path) }]));
}

export async function netfilterTools(debian: string, ...more: string[]): Promise<Files> {
  const programs = [...more, "/usr/sbin/xtables-nft-multi", "/usr/sbin/conntrack"];
  const extensions = readdirSync(join(debian, "usr/lib"), { recursive: true, encoding: "utf8" })
    .filter((path) => dirname(path).endsWith("/xtables"))
    .map((path) => `/usr/lib/${path}`);
  const files = await librariesOf(debian, [...programs, ...extensions]);
  for (const path of [...programs, ...extensions]) files[path.slice(1)] = { copy: join(debian, path) };
  for (const name of ["iptables", "ip6tables"]) {
    for (const suffix of ["", "-save", "-restore"]) files[`usr/sbin/${name}${suffix}`] = { link: "xtables-nft-multi" };
  }
  return { ...files, "etc/protocols": { text: readFileSync(join(debian, "etc/protocols"), "utf8") } };
}

export async function busyboxApplets(busybox: string): Promise<Files> {
  const applets = (await must([busybox, "--list"])).trim().split("\n");
  const links = Object.fromEntries(applets.map((applet) => [`bin/${applet}`, { link: "busybox" }]));
  return { ...links, "bin/busybox": { copy: busybox } };
}

/** Kubernetes built these images itself, with a shell and no etcdutl. Later ones are etcd's own, which have it the other way. */
const BUILT_BY_KUBERNETES = /^3\.(5\.(1\d|2[0-3])|6\.[0-4])-/;

function etcdFiles(tag: string, folder: string, busybox: string): Files {
  const programs = (...names: string[]) => copies("usr/local/bin/", folder, ["etcd", "etcdctl", ...names]);
  return BUILT_BY_KUBERNETES.test(tag) ? { ...programs(), "bin/sh": { copy: busybox } } : programs("etcdutl");
}

/** Every image that a lab cluster runs, assembled from real programs in the layouts of the official ones. */
export async function describeImages(version: string, ingredients: Ingredients): Promise<Image[]> {
  const { debian, kubernetes, pause, etcd, coredns } = ingredients;
  const busybox = join(debian, "bin/busybox");
  // conda-forge's Kubernetes programs call themselves static, yet need the loader.
  const base = { ...skeleton, ...(await librariesOf(debian, ["/usr/bin/containerd"])) };
  const image = (name: string, tag: string, layers: Files[], config: Image["config"]): Image => ({
    repository: `registry.k8s.io/${name}`,
    tag,
    format: "docker",
    multiPlatform: true,
    layers,
    config,
  });
  const component = (name: string, ...extra: Files[]) => {
    const program = { [`usr/local/bin/${name}`]: { copy: join(kubernetes, name) } };
    return image(name, `v${version}`, [base, ...extra, program], { Cmd: [name] });
  };
  return [
    component("kube-apiserver"),
    component("kube-controller-manager"),
    component("kube-scheduler"),
    component("kube-proxy", await netfilterTools(debian)),
    // Each tag has content of its own, or a runtime would report a sandbox under any of them.
    image("pause", pause[0], [{ ...copies("", pause[1], ["pause"]), version: { text: pause[0] } }], {
      Entrypoint: ["/pause"],
      User: "65535:65535",
    }),
    ...etcd.map(([tag, folder]) => ({
      ...image("etcd", tag, [skeleton, etcdFiles(tag, folder, busybox)], { Cmd: ["etcd"] }),
      multiPlatform: false,
    })),
    image("coredns/coredns", coredns[0], [{ coredns: { copy: join(coredns[1], "coredns"), pax: mayBindLowPorts } }], {
      Entrypoint: ["/coredns"],
      User: "65532:65532",
    }),
    {
      repository: "docker.io/library/busybox",
      tag: debianVersions.busybox,
      format: "oci",
      multiPlatform: true,
      layers: [{ ...skeleton, ...(await busyboxApplets(busybox)) }],
      config: { Cmd: ["sh"] },
    },
  ];
}
