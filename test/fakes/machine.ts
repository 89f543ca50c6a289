import { parse, parseAllDocuments } from "yaml";
import { sha256 } from "../../src/base/data";
import { SWAP_MASK } from "../../src/files/places";
import { MADE_BY_KUBEADM } from "../../src/kube/empty-cluster";
import { ENCRYPTION } from "../../src/render/control-plane";
import { INIT_CONFIG, JOIN_CONFIG, PATCHES } from "../../src/render/kubeadm";
import type { FakeSite } from "./site";

// A host as far as Airlock's scripts can tell. It carries out their plain commands and skips the rest, so it shows what
// Airlock decides, and nothing about whether a script is right. The lab shows that.

export type Key = { name: string; secret: string };
const MANIFESTS = "/etc/kubernetes/manifests";
const CHECKPOINT = "/var/lib/airlock/checkpoint/files";
const FIELDS = {
  etcd: "etcd",
  "kube-apiserver": "apiServer",
  "kube-controller-manager": "controllerManager",
  "kube-scheduler": "scheduler",
};
/** A static pod with this flag does not start. */
export const BAD_FLAG = "no-such-flag";

function commandsIn(script: string): string[][] {
  const commands: string[][] = [[]];
  for (const [token] of script.matchAll(/[\n;]|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\[\s\S]|[^\s;'"\\])+/g)) {
    if (token === "\n" || token === ";") commands.push([]);
    else commands.at(-1).push(token.replace(/'([^']*)'|\\(')/g, (_, quoted, escaped) => quoted ?? escaped));
  }
  return commands;
}

export class FakeMachine {
  isOn = true;
  lockedBy?: string;
  clockOffset = 0;
  /** Its etcd runs, and cannot reach its peers. */
  isCutOff = false;
  /** Its next join fails once etcd has counted it in. */
  failsJoin = false;
  /** What a snapshot's script ends with. */
  snapshot = "0\nairlock: method snapshot\nairlock: keys 300\nairlock: uid u\n";
  loadedKeys: Key[] = [];
  readonly files = new Map<string, { text: string; mode: string }>();
  private stepResult = "";
  private hasEtcdData = false;
  private hasSwapMask = false;
  private readonly parsed = new Map<string, unknown>();

  constructor(
    readonly name: string,
    readonly address: string,
    private readonly site: FakeSite,
  ) {
    for (const slot of ["staged", "active"])
      this.write(`/var/lib/airlock/generations/${slot}.json`, '{"format":1,"id":"g","files":[]}');
  }

  write(path: string, text: string, mode = "600") {
    this.files.set(path, { text, mode });
  }

  isJoined = () => this.files.has("/etc/kubernetes/kubelet.conf");
  votes = () => this.runs("etcd") && !this.isCutOff;
  serves = () => this.runs("kube-apiserver") && this.isHealthyMember();
  isHealthyMember = () => this.votes() && this.site.members.includes(this.address) && this.site.hasQuorum();

  runs(part: string) {
    return this.isOn && this.files.get(`${MANIFESTS}/${part}.yaml`)?.text.includes(BAD_FLAG) === false;
  }

  manifests() {
    return Object.keys(FIELDS).flatMap((part) => {
      const file = this.files.get(`${MANIFESTS}/${part}.yaml`);
      return file ? [[part, JSON.parse(file.text)]] : [];
    });
  }

  keys(): Key[] {
    const file = this.files.get(ENCRYPTION);
    return file ? parse(file.text).resources[0].providers[0].secretbox.keys : [];
  }

  answer(script: string, input?: string) {
    this.site.report();
    if (script.includes("kubelet-certificate")) return { stdout: this.survey(script.includes("/api/v1/nodes")) };
    if (script.includes("NRestarts")) return { stdout: this.watched() };
    if (script.startsWith("systemctl is-active")) return { code: 3 };
    if (script.includes("echo running; tail")) return { stdout: this.stepResult };
    if (script.startsWith("date +%s")) return { stdout: String(Math.floor(Date.now() / 1000)) };
    if (script.includes("ctr --connect-timeout 2s plugins")) return { stdout: "io.containerd.grpc.v1 cri - ok" };
    const commands = commandsIn(script);
    const last = commands.at(-1);
    if (commands[0][0] === "kubectl") return this.kubectl(last.slice(last.indexOf("kube-system") + 1), input);
    if (last[0] === "in_etcd") return this.etcdctl(last);
    if (commands[0][0] === "cat") return { stdout: `${this.site.ca}\0`.repeat(commands.length) };
    if (last[0] === "systemd-run" || script.includes("\nsystemd-run")) this.stepResult = this.step(commands[1][2]);
    else if (!script.includes("was restarted, and last said")) this.carryOut(script);
    return {};
  }

  private step(script: string) {
    if (script.includes("snapshot save")) {
      this.site.events.push(`${this.name}: snapshot`);
      return this.snapshot;
    }
    return this.carryOut(script) ? "0\n" : "1\nerror: it failed";
  }

  private under(path: string) {
    return [...this.files.keys()].filter((each) => each === path || each.startsWith(`${path}/`));
  }

  private copy(from: string, to: string) {
    for (const each of this.under(from)) this.files.set(to + each.slice(from.length), { ...this.files.get(each) });
  }

  private remove(...paths: string[]) {
    for (const each of paths.flatMap((path) => this.under(path))) this.files.delete(each);
  }

  private carryOut(script: string) {
    const before = this.isJoined() && this.keys();
    for (const words of commandsIn(script)) {
      const [program, ...args] = words;
      const paths = args.filter((word) => word.startsWith("/"));
      if (program === "printf" && args[2] === ">") this.write(args[3], args[1]);
      else if (program === "chmod" && this.files.has(args[1])) this.files.get(args[1]).mode = args[0];
      else if (program === "systemctl" && args[0] === "mask") this.hasSwapMask = true;
      else if (program === "rm") this.remove(...paths);
      else if (program === "sha256sum" && args.includes(">"))
        this.write(
          paths.at(-1),
          paths
            .slice(0, -1)
            .map((path) => sha256(this.files.get(path).text))
            .join("\n"),
        );
      else if (program === "cp" && paths.length === 2) this.copy(paths[0], paths[1]);
      else if (program === "mv" && paths.length === 2) [this.copy(paths[0], paths[1]), this.remove(paths[0])];
      else if (program === "for" && script.includes(CHECKPOINT)) this.checkpoint(paths, script.includes("--parents"));
      else if (program === "kubeadm" && !this.kubeadm(args)) return false;
    }
    const has = (keys: Key[], key: Key) => keys.some(({ name, secret }) => name === key.name && secret === key.secret);
    for (const [name, key] of before && this.isJoined() ? this.site.secrets : [])
      if (key && has(before, key) && !has(this.keys(), key))
        this.site.violations.push(`${this.name} dropped the key ${key.name}, which the Secret ${name} needs`);
    return true;
  }

  private checkpoint(paths: string[], isTaking: boolean) {
    for (const path of paths) {
      if (isTaking) this.copy(path, CHECKPOINT + path);
      else [this.remove(path), this.copy(CHECKPOINT + path, path)];
    }
    if (!isTaking) this.loadedKeys = this.keys();
  }

  private generate(part: string) {
    const { text } = this.files.get(INIT_CONFIG);
    if (!this.parsed.has(text)) this.parsed.set(text, parseAllDocuments(text)[1].toJS());
    const config = this.parsed.get(text);
    const { extraArgs = [] } = config[FIELDS[part]]?.local ?? config[FIELDS[part]] ?? {};
    const command = [part, ...extraArgs.map(({ name, value }) => `--${name}=${value}`)];
    const patches = this.under(PATCHES)
      .filter((path) => path.includes(part))
      .map((path) => this.files.get(path).text);
    const container = { name: part, image: `${part}:${part === "etcd" ? "3.6.5" : config.kubernetesVersion}`, command };
    const manifest = JSON.stringify({
      metadata: { annotations: { patches: patches.join() } },
      spec: { containers: [container] },
    });
    const path = `${MANIFESTS}/${part}.yaml`;
    if (this.files.has(path) && this.files.get(path).text !== manifest) {
      this.site.events.push(`${this.name}: restart ${part}`);
      // One or two members cannot keep their quorum through a restart.
      if (part === "etcd" && this.site.members.length > 2)
        this.site.keepingQuorum(`a restart on ${this.name}`, () => this.remove(path));
    }
    this.write(path, manifest);
    if (part === "kube-apiserver") this.loadedKeys = this.keys();
  }

  private writeKubelet() {
    const patch = this.under(PATCHES).find((path) => path.includes("kubeletconfiguration"));
    this.write("/var/lib/kubelet/config.yaml", patch ? this.files.get(patch).text : "kind: KubeletConfiguration");
    this.write("/var/lib/kubelet/kubeadm-flags.env", 'KUBELET_KUBEADM_ARGS="--v=0"');
    this.write("/etc/kubernetes/kubelet.conf", "kind: Config");
  }

  private kubeadm([verb, ...args]: string[]) {
    const { site } = this;
    if (verb === "reset") {
      site.events.push(`${this.name}: ${this.isJoined() ? "reset" : "clear an attempt"}`);
      const empty = () => this.remove("/etc/kubernetes", "/var/lib/kubelet");
      site.keepingQuorum(`the reset of ${this.name}`, empty);
      this.hasEtcdData = false;
    } else if (args[0] === "phase") {
      if (args[1] === "kubelet-start") this.writeKubelet();
      if (args[1] === "etcd") this.generate("etcd");
      if (args[1] === "control-plane") this.generate(`kube-${args[2]}`);
    } else if (verb === "init" || verb === "join") return this.enter(verb);
    return true;
  }

  private enter(verb: string) {
    const { site, name, address } = this;
    const isControlPlane = this.files.get(JOIN_CONFIG).text.includes("controlPlane:");
    if (verb === "init" && site.members.length > 0) site.violations.push(`${name} made a second cluster`);
    if (verb === "join" && !site.hasQuorum()) return false;
    this.write("/etc/kubernetes/pki/ca.crt", site.ca);
    if (verb === "init") for (const path of MADE_BY_KUBEADM) site.api.put(path, { metadata: {} });
    if (isControlPlane) {
      site.members.push(address);
      this.hasEtcdData = true;
      for (const part of Object.keys(FIELDS)) this.generate(part);
      this.write("/etc/kubernetes/admin.conf", "users: [{ user: { token: t } }]");
    }
    if (this.failsJoin && verb === "join") {
      this.failsJoin = false;
      return false;
    }
    this.writeKubelet();
    const labels = isControlPlane ? { "node-role.kubernetes.io/control-plane": "" } : {};
    const status = { addresses: [{ type: "InternalIP", address }] };
    site.api.put(`/api/v1/nodes/${name}`, { metadata: { name, labels }, spec: {}, status });
    return true;
  }

  private etcdctl(words: string[]) {
    const { site } = this;
    const asked = site.machines.get(/\/\/([\d.]+)/.exec(words[words.indexOf("--endpoints") + 1])[1]) ?? this;
    if (!this.runs("etcd")) return { code: 1, stderr: "etcd is not running" };
    if (words.includes("list"))
      return {
        stdout: site.members
          .map(
            (each) => `${each.split(".")[3]}, started, ${site.machines.get(each).name}, https://${each}:2380, x, false`,
          )
          .join("\n"),
      };
    if (!asked.isHealthyMember()) return { code: 1, stderr: "context deadline exceeded" };
    if (words.includes("json")) return { stdout: JSON.stringify({ kvs: site.storedSecrets() }) };
    if (!words.includes("remove")) return {};
    const leaving = `192.0.2.${words.at(-1)}`;
    const staying = site.voters().filter((each) => each !== leaving);
    // As etcd's own check does.
    if (staying.length * 2 <= site.members.length - 1) return { code: 1, stderr: "etcdserver: unhealthy cluster" };
    site.members = site.members.filter((each) => each !== leaving);
    return {};
  }

  private kubectl([verb, ...args]: string[], input?: string) {
    const { api } = this.site;
    if (!this.serves()) return { code: 1, stderr: "connection refused" };
    const path = args[args.indexOf("--raw") + 1];
    const outcome = (refusal?: string) => (refusal ? { code: 1, stderr: refusal } : {});
    if (verb === "delete") return outcome(api.objects.delete(path) ? undefined : "(NotFound)");
    if (verb === "create" || verb === "replace") return outcome(api.store(verb, path, JSON.parse(input)));
    if (verb === "patch" && args[0].startsWith("node/"))
      return outcome(api.mergeNode(args[0].slice(5), JSON.parse(input)));
    if (verb === "patch")
      for (const { metadata } of JSON.parse(input).items) this.site.writeSecret(metadata.name, this);
    if (verb !== "get" || /readyz|healthz/.test(path)) return {};
    const found = api.find(path);
    return found ? { stdout: JSON.stringify(found) } : outcome("(NotFound)");
  }

  private watched() {
    const failing = this.manifests().filter(([part]) => !this.runs(part));
    const journal = failing.map(([part]) =>
      `E0101 00:00:00 1 a.go:1] "odd" pod="kube-system/${part}-${this.name}"\n`.repeat(2),
    );
    return `1\0${journal.join("")}\0${0}\0\0\0`;
  }

  private survey(withApi: boolean) {
    const files = [...this.files];
    const units = ["kubelet", "containerd", "airlock-network"].map(
      (unit) => `Id=${unit}.service\nLoadState=loaded\nActiveState=active\nUnitFileState=enabled`,
    );
    const pods = this.manifests().map(([part, { spec }]) => [
      `pod ${part}`,
      this.runs(part) ? btoa(`${spec.containers[0].command.join("\0")}\0`) : "\nunknown flag",
    ]);
    const nodes = [
      ["nodes", JSON.stringify(this.site.api.find("/api/v1/nodes"))],
      ["objects", '{"items":[]}'],
      ["containers", "end"],
    ];
    return [
      ["format", "2\n"],
      ["machine-id", this.name],
      ["units", units.join("\n\n")],
      ["runtime", "answers"],
      ["routes", "10.96.0.0/12 dev eth0"],
      [
        "present",
        [this.hasEtcdData && "/var/lib/etcd/member", this.hasSwapMask && SWAP_MASK].filter(Boolean).join("\n"),
      ],
      ...pods,
      ...files.map(([path, { text, mode }]) => [`text ${path}`, `${mode} root:root ${Buffer.byteLength(text)}`]),
      ["texts", Buffer.from(files.map(([, { text }]) => text).join("")).toString("base64")],
      ...(withApi && this.serves() ? nodes : []),
      ["clock", String(Math.floor(Date.now() / 1000) + this.clockOffset)],
    ]
      .flat()
      .map((field) => `${field}\0`)
      .join("");
  }
}
