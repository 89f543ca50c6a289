import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { must } from "../command";
import { debianVersions } from "../sources/debian";
import type { Files } from "./archive";
import type { Image } from "./publish";

export const corednsVersion = "1.8.4";
export const imageTags = { etcd: `${debianVersions.etcd}-0`, coredns: `v${corednsVersion}` };

/** Folders of real programs. */
export interface Ingredients {
  debian: string;
  kubernetes: string;
  coredns: string;
}

/** The file capability cap_net_bind_service=ep, with which a user other than root may listen on port 53. */
const mayBindLowPorts = { "SCHILY.xattr.security.capability": "\x01\0\0\x02\0\x04".padEnd(20, "\0") };

const skeleton: Files = {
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

async function netfilterTools(debian: string): Promise<Files> {
  const programs = ["/usr/sbin/xtables-nft-multi", "/usr/sbin/conntrack"];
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

async function busyboxApplets(busybox: string): Promise<Files> {
  const applets = (await must([busybox, "--list"])).trim().split("\n");
  const links = Object.fromEntries(applets.map((applet) => [`bin/${applet}`, { link: "busybox" }]));
  return { ...links, "bin/busybox": { copy: busybox } };
}

async function pauseTag(kubeadm: string, version: string): Promise<string> {
  const listing = await must([kubeadm, "config", "images", "list", "--kubernetes-version", version]);
  const tag = /\/pause:(\S+)/.exec(listing)?.[1];
  if (!tag) throw new Error(`kubeadm ${version} lists no pause image:\n${listing}`);
  return tag;
}

/** Every image that a lab cluster runs, assembled from real programs. */
export async function describeImages(version: string, { debian, kubernetes, coredns }: Ingredients): Promise<Image[]> {
  const busybox = join(debian, "bin/busybox");
  // conda-forge's Kubernetes programs call themselves static, yet need the loader.
  const base = { ...skeleton, ...(await librariesOf(debian, ["/usr/bin/etcd", "/usr/bin/etcdctl"])) };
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
  const etcd = {
    "usr/local/bin/etcd": { copy: join(debian, "usr/bin/etcd") },
    "usr/local/bin/etcdctl": { copy: join(debian, "usr/bin/etcdctl") },
  };

  // CRI-O runs /pause, whatever the image's entry point is.
  const pauseFiles = {
    sleep: { copy: busybox },
    sh: { link: "sleep" },
    pause: { program: Buffer.from("#!/sh\nexec /sleep 2147483647\n") },
  };
  // Each tag has content of its own, or a runtime would report a sandbox under any of them.
  const pause = await pauseTag(join(kubernetes, "kubeadm"), version);

  return [
    component("kube-apiserver"),
    component("kube-controller-manager"),
    component("kube-scheduler"),
    component("kube-proxy", await netfilterTools(debian)),
    image("pause", pause, [{ ...pauseFiles, version: { text: pause } }], {
      Entrypoint: ["/sleep", "2147483647"],
      User: "65535:65535",
    }),
    { ...image("etcd", imageTags.etcd, [base, etcd], { Cmd: ["etcd"] }), multiPlatform: false },
    image(
      "coredns/coredns",
      imageTags.coredns,
      [{ coredns: { copy: join(coredns, "coredns"), pax: mayBindLowPorts } }],
      {
        Entrypoint: ["/coredns"],
        User: "65532:65532",
      },
    ),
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
