import { join } from "node:path";
import { parse as parseToml } from "smol-toml";
import { expect, test } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { valueAt } from "../../../src/base/data";
import type { Plan } from "../../../src/cli/plan";
import { airlock, checkout, clusterFile, planOf, smallCluster } from "../../support/cluster-file";

const PODS = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"];
const mirror = { host: { address: "192.0.2.5" } };
const SANDBOX = {
  "1.7.27": ["plugins", "io.containerd.grpc.v1.cri", "sandbox_image"],
  "2.2.10": ["plugins", "io.containerd.cri.v1.images", "pinned_images", "sandbox"],
};

const documents = (text = "") => parseAllDocuments(text).map((document) => document.toJS());
const tomlAt = (plan: Plan, path: string) => plan.nodes.map(({ files }) => parseToml(files[path] ?? ""));
const targetOf = (plan: Plan, wanted: string) => plan.images.find(({ role }) => role === wanted)?.target;

/** What kubeadm is told on the control plane and the worker. The last patch of a pod is the one that counts. */
function kubeadmView({ nodes: [controlPlane, worker] }: Plan) {
  const files = controlPlane?.files ?? {};
  const [init, cluster] = documents(files["/etc/airlock/kubeadm/init.yaml"]);
  const joins = [controlPlane, worker].map((node) => documents(node?.files["/etc/airlock/kubeadm/join.yaml"])[0]);
  const patches = Object.keys(files).filter((path) => path.startsWith(`${init.patches.directory}/`));
  const pods = PODS.map((pod) => {
    const last = patches.sort().findLast((path) => path.includes(`/${pod}`));
    return documents(files[last ?? ""])[0].spec.containers[0];
  });
  return { cluster, pods, pulls: [init, ...joins].map((config) => config.nodeRegistration.imagePullPolicy) };
}

test.each([
  [{}, "IfNotPresent", "IfNotPresent"],
  [{ pullPolicy: "Never" }, "Never", "Never"],
  [{ pullPolicy: "Always" }, "Always", "IfNotPresent"],
  [{ pullPolicy: "Always", alwaysPullAtBoot: true }, "Always", "Always"],
  // kubeadm has no field for this image, and would pull one that the mirror lacks.
  [{ overrides: { pause: { tag: "3.9" } } }, "Never", "IfNotPresent"],
])("under %j, init and join pull with %s and the static pods with %s", async (images, kubeadm, boot) => {
  const { pulls, pods } = kubeadmView(await planOf({ mirror, images }));
  expect(pulls).toEqual([kubeadm, kubeadm, kubeadm]);
  expect(pods.map((pod) => pod.imagePullPolicy)).toEqual([boot, boot, boot, boot]);
});

test.each(Object.entries(SANDBOX))(
  "the repository and overrides reach kubeadm and containerd %s",
  async (version, at) => {
    const overrides = {
      etcd: { tag: "3.6.9-0" },
      coredns: { repository: "quay.example/dns", tag: "v9" },
      pause: { repository: "other.example:8443/base", tag: "3.9" },
      "kube-apiserver": { tag: "v1.34.3-fips" },
      "kube-proxy": { repository: "quay.example/net" },
    };
    const plan = await planOf({
      mirror,
      runtime: { version },
      images: { repository: "corp.example/k8s", overrides },
      patches: [{ target: "etcd", patch: { metadata: { labels: { site: "a" } } } }],
    });
    const { cluster, pods } = kubeadmView(plan);
    const repository = "192.0.2.5:5000/corp.example/k8s";
    expect(cluster).toMatchObject({
      imageRepository: repository,
      etcd: { local: { imageRepository: repository, imageTag: "3.6.9-0" } },
      dns: { imageRepository: "192.0.2.5:5000/quay.example/dns", imageTag: "v9" },
    });
    const tags = ["v1.34.3-fips", "v1.34.3", "v1.34.3", "3.6.9-0"];
    expect(pods).toMatchObject(PODS.map((name, index) => ({ name, image: `${repository}/${name}:${tags[index]}` })));
    expect(PODS.map((name) => targetOf(plan, name))).toEqual(pods.map((pod) => pod.image));
    expect(targetOf(plan, "kube-proxy")).toBe("192.0.2.5:5000/quay.example/net/kube-proxy:v1.34.3");
    const pause = "192.0.2.5:5000/other.example-8443/base/pause:3.9";
    expect(targetOf(plan, "pause")).toBe(pause);
    expect(tomlAt(plan, "/etc/containerd/config.toml").map((config) => valueAt(config, at))).toEqual([pause, pause]);
  },
);

test("a mirror's path prefix reaches the targets and the redirect of upstream names", async () => {
  const plan = await planOf({ mirror: { url: "https://harbor.example/a/b/" }, images: { extra: ["busybox:1.37"] } });
  expect(targetOf(plan, "extra")).toBe("harbor.example/a/b/docker.io/library/busybox:1.37");
  expect(kubeadmView(plan).cluster.imageRepository).toBe("harbor.example/a/b/registry.k8s.io");
  const server = (host: string) => tomlAt(plan, `/etc/containerd/certs.d/${host}/hosts.toml`)[1]?.server;
  expect(server("docker.io")).toBe("https://harbor.example/v2/a/b/docker.io");
  expect(server("harbor.example")).toBe("https://harbor.example/v2");
});

test("with no mirror, images keep their names and nothing is redirected", async () => {
  const plan = await planOf({ images: { extra: ["busybox:1.37", "docker.io/library/busybox:1.37"] } });
  expect(plan.images).toHaveLength(8);
  expect(plan.images.map(({ target }) => target)).toEqual(plan.images.map(({ source }) => source));
  expect(plan.nodes.flatMap(({ files }) => Object.keys(files)).join()).not.toContain("certs.d");
});

test("two images that would share a tag are refused", async () => {
  const images = { extra: ["busybox:1", `busybox:1@sha256:${"a".repeat(64)}`] };
  const result = await airlock("plan", clusterFile(stringify({ ...smallCluster, images })));
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("would share the name") });
});

test("the plan shows where a secret goes, and never the secret", async () => {
  const login = (password: string) => ({ username: "ops", password });
  const plan = await planOf({
    ssh: { privateKey: "hunter-key", passphrase: "hunter-phrase" },
    mirror: { url: "https://harbor.example", pull: login("hunter-pull"), push: login("hunter-push") },
    runtime: { settings: { plugin: { password: 'hunter"\\' } } },
    patches: [{ target: "etcd", patch: { metadata: { annotations: { url: "https://ops:hunter-pull@a.example" } } } }],
  });
  expect(JSON.stringify(plan)).not.toContain("hunter");
  expect(tomlAt(plan, "/etc/containerd/config.toml")[0]?.plugin).toEqual({ password: "[secret]" });
  const logins = [
    "plugins",
    "io.containerd.cri.v1.images",
    "registry",
    "configs",
    "harbor.example",
    "auth",
    "password",
  ];
  expect(valueAt(tomlAt(plan, "/etc/containerd/config.toml")[0], logins)).toBe("[secret]");
  const [hosts] = tomlAt(await planOf({ mirror }), "/etc/containerd/certs.d/docker.io/hosts.toml");
  expect(hosts?.header).toEqual({ Authorization: "Basic [secret]" });
});

test("the checkout's own cluster.yaml plans, and a file that all nodes share is printed once", async () => {
  const { code, stdout } = await airlock("plan", join(checkout, "cluster.yaml"));
  expect(code).toBe(0);
  expect(stdout).toMatch(/pause +registry\.k8s\.io\/pause:\S+ +-> 192\.0\.2\.5:5000\/registry\.k8s\.io\/pause:/);
  expect(stdout.match(/^\/etc\/containerd\/config\.toml on .*/gm)).toEqual([
    "/etc/containerd/config.toml on every node",
  ]);
});
