import { readFileSync } from "node:fs";
import { join } from "node:path";
import { hostRoot } from "../lab/hosts/root";
import { builtCoredns, builtEndToEndTests, KUBERNETES } from "../lab/sources/built";
import { debianPrograms } from "../lab/sources/debian";
import { moduleFolder } from "../lab/sources/go";
import type { Files } from "../lab/upstream/archive";
import { busyboxApplets, librariesOf, skeleton } from "../lab/upstream/images";
import { images } from "../support/images";

// The images that Kubernetes' conformance tests run, as far as they can be assembled from its module and from Debian.

const BASH = "/usr/bin/bash";
const TOOLS = {
  "bin/bash": BASH,
  "bin/nc": "/usr/bin/nc.openbsd",
  "bin/ip": "/usr/bin/ip",
  "bin/ss": "/usr/bin/ss",
  "bin/curl": "/usr/bin/curl",
  "bin/dig": "/usr/bin/dig",
  "bin/getent": "/usr/bin/getent",
  "bin/nginx": "/usr/sbin/nginx",
};
const NGINX =
  "user nobody nogroup;\npid /tmp/pid;\nevents {}\nhttp { access_log /dev/stdout; server { listen 80; root /usr/share/nginx/html; } }\n";

/** Writes each into `folder` as an archive, and gives the entries for `images.extra`. */
export async function conformanceImages(version: string, folder: string) {
  const [root, module] = [
    await hostRoot(["bind9-dnsutils", "netcat-openbsd", "nginx-light"]),
    await moduleFolder(KUBERNETES, version),
  ];
  const source = (path: string) => ({ text: readFileSync(join(module, "test/images", path)) });
  const busybox: Files = {
    ...skeleton,
    ...(await busyboxApplets(join(await debianPrograms(), "bin/busybox"))),
    // The shell of Debian's BusyBox prefers its own nc to a better one, and drops variables with a dash in their name.
    ...(await librariesOf(root, [BASH])),
    "bin/sh": { copy: join(root, BASH) },
    "usr/bin/env": { link: "/bin/busybox" },
  };
  const tools: Files = {
    ...(await librariesOf(root, Object.values(TOOLS))),
    ...Object.fromEntries(Object.entries(TOOLS).map(([name, path]) => [name, { copy: join(root, path) }])),
    "etc/nsswitch.conf": { text: "hosts: files dns\n" },
    coredns: { copy: join(await builtCoredns("1.14.6"), "coredns") },
  };
  const agnhost: Files = {
    agnhost: { copy: join(await builtEndToEndTests(version), "agnhost") },
    "agnhost-2": { link: "agnhost" },
    "localhost.crt": source("agnhost/porter/localhost.crt"),
    "localhost.key": source("agnhost/porter/localhost.key"),
    uploads: { folderMode: 0o755 },
  };
  const web = (name: string): Files => ({
    "etc/nginx/nginx.conf": { text: NGINX },
    "usr/share/nginx/html/index.html": { text: `Welcome to ${name}\n` },
    "var/lib/nginx": { folderMode: 0o755 },
  });
  const run = (...Cmd: string[]) => ({ Entrypoint: ["/agnhost"], Cmd });
  const recipes: Record<string, [Files[], object]> = {
    agnhost: [[busybox, tools, agnhost], run("pause")],
    busybox: [[busybox], { Cmd: ["sh"] }],
    nonewprivs: [
      [busybox, { "bin/nnp": { copy: join(await builtEndToEndTests(version), "nonewprivs"), mode: 0o6755 } }],
      { Cmd: ["nnp"] },
    ],
    nonroot: [[busybox], { Cmd: ["sh"], User: "1234" }],
    "glibc-dns-testing": [[busybox, tools], { Cmd: ["bash"] }],
    ...Object.fromEntries(
      ["nautilus", "kitten"].map((name) => [
        name,
        [[busybox, tools, agnhost, { "data.json": source(`${name}/html/data.json`) }], run("test-webserver")],
      ]),
    ),
  };
  const listed = readFileSync(join(module, "test/utils/image/manifest.go"), "utf8").matchAll(
    /PromoterE2eRegistry, "([^"]+)", "([^"]+)"/g,
  );
  const extra: { image: string; from: string }[] = [];
  for (const [, name, tag] of listed) {
    const [layers, config] =
      name === "nginx" ? [[busybox, tools, web(tag)], { Cmd: ["nginx", "-g", "daemon off;"] }] : (recipes[name] ?? []);
    if (!layers) continue;
    const from = join(folder, `${name}-${tag}.tar`);
    await images.save(from, (await images.of(layers, { Env: ["PATH=/bin:/usr/bin"], ...config })).digest);
    extra.push({ image: `registry.k8s.io/e2e-test-images/${name}:${tag}`, from });
  }
  return extra;
}
