import { type GoBuild, goPrograms, moduleFile } from "./go";

// Programs that no package has in the versions that people run, built from their Go modules.

export const KUBERNETES = "k8s.io/kubernetes";
const COMMANDS = [
  "kubeadm",
  "kubelet",
  "kubectl",
  "kube-apiserver",
  "kube-controller-manager",
  "kube-scheduler",
  "kube-proxy",
];

/** Kubernetes points at folders of its own for these modules, and they are published with a major version of 0. */
async function stagingModules(version: string): Promise<Record<string, string>> {
  const names = (await moduleFile(KUBERNETES, version, "go.mod")).matchAll(/^\s*(\S+) => \.\/staging/gm);
  return Object.fromEntries([...names].map(([, name]) => [name, version.replace(/^1/, "v0")]));
}

async function fromKubernetes(version: string, build: Pick<GoBuild, "name" | "commands" | "tests">): Promise<string> {
  const [gitMajor, gitMinor] = version.split(".");
  const stamps = Object.entries({ gitVersion: `v${version}`, gitMajor, gitMinor, gitTreeState: "clean" });
  const variables = ["k8s.io/component-base/version", "k8s.io/client-go/pkg/version"].flatMap((place) =>
    stamps.map(([name, value]) => [`${place}.${name}`, value]),
  );
  return goPrograms({
    name: build.name,
    version,
    commands: build.commands,
    variables: Object.fromEntries(variables),
    replace: await stagingModules(version),
    tests: build.tests,
  });
}

export const builtKubernetes = (version: string) =>
  fromKubernetes(version, { name: "kubernetes", commands: COMMANDS.map((name) => `${KUBERNETES}/cmd/${name}`) });

/** A folder with Kubernetes' own end-to-end tests as `e2e.test`, and with `agnhost`, which most of their pods run. */
export const builtEndToEndTests = (version: string) =>
  fromKubernetes(version, {
    name: "e2e",
    commands: ["agnhost", "nonewprivs"].map((name) => `${KUBERNETES}/test/images/${name}`),
    tests: `${KUBERNETES}/test/e2e`,
  });

/** It runs those tests in parallel, and must be of the version that they were built with. */
export async function builtGinkgo(version: string): Promise<string> {
  const module = "github.com/onsi/ginkgo/v2";
  const [, own = ""] = new RegExp(`${module} v(\\S+)`).exec(await moduleFile(KUBERNETES, version, "go.mod")) ?? [];
  return goPrograms({ name: "ginkgo", version: own, commands: [`${module}/ginkgo`] });
}

/** A folder with `etcd`, `etcdctl` and `etcdutl`. */
export function builtEtcd(version: string): Promise<string> {
  const commands = ["server", "etcdctl", "etcdutl"].map((name) => `go.etcd.io/etcd/${name}/v3`);
  const build = { name: "etcd", version, commands, rename: { server: "etcd" } };
  if (version !== "3.5.32") return goPrograms(build);
  // Module proxies may lack the tools of this release, so they are those of the next.
  const replace = Object.fromEntries(["server", "api"].map((name) => [`go.etcd.io/etcd/${name}/v3`, `v${version}`]));
  return goPrograms({ ...build, version: "3.5.33", replace });
}

/** Those that kubeadm's Corefile and Airlock's settings name. The cloud providers' would triple the time. */
const COREDNS_PLUGINS =
  "cache errors forward health hosts kubernetes loadbalance log loop metrics ready reload template";

export function builtCoredns(version: string): Promise<string> {
  const module = "github.com/coredns/coredns";
  const plugins = COREDNS_PLUGINS.split(" ").map((name) => `${module}/plugin/${name}`);
  const imports = plugins.map((plugin) => `import _ "${plugin}"\n`).join("");
  const main = `package main\nimport "${module}/coremain"\n${imports}func main() { coremain.Run() }\n`;
  return goPrograms({ name: "coredns", version, commands: [`${module}/coremain`, ...plugins], main });
}

export const KUBE_ROUTER = { module: "github.com/cloudnativelabs/kube-router/v2", version: "2.1.0" };

export function builtKubeRouter(): Promise<string> {
  const { module, version } = KUBE_ROUTER;
  const versionVariable = `${module}/pkg/version.Version`;
  return goPrograms({ name: "kube-router", version, commands: [`${module}/cmd/kube-router`], versionVariable });
}

const PAUSE = `package main
import ("os"; "os/signal"; "syscall")
func main() {
  if len(os.Args) > 1 && os.Args[1] == "-v" { println("pause"); return }
  signal.Ignore(syscall.SIGCHLD)
  ended := make(chan os.Signal, 1)
  signal.Notify(ended, syscall.SIGINT, syscall.SIGTERM)
  <-ended
}
`;

/** It does what the official one does: it waits, and leaves no zombie. kubeadm's upgrade runs it with `-v`. */
export const builtPause = () => goPrograms({ name: "pause", version: "1", commands: [], main: PAUSE });
