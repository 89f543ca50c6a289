import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import pLimit from "p-limit";
import { stringify } from "yaml";
import { fingerprint, labHome } from "./cache";
import { collect, must, outputOf, type Result, type RunOptions, run } from "./command";
import { Host } from "./hosts/host";
import { type MachineKind, machineImage } from "./hosts/machine-image";
import { addressOf, inside, Network, namespaceExists } from "./hosts/network";
import { hostRoot } from "./hosts/root";
import { createKey, sshAsRoot } from "./hosts/ssh";
import { VirtualMachine } from "./hosts/virtual-machine";
import { prepareMachine, requireKernel, requireRoot } from "./machine";
import { type PulumiChoice, pulumiFolder } from "./operator/pulumi";
import { recordingScripts, shellCheck } from "./operator/shellcheck";
import { createWorkspace, operatorEnvironment } from "./operator/workspace";
import { defaultKubernetesVersion, isPackaged, kubectlPath } from "./programs";
import { step } from "./progress";
import { debianVersions } from "./sources/debian";
import { chooseSource, type Source } from "./sources/source";
import { busybox, type Settings, type Spec, specFor } from "./spec";
import { newest, type Versions } from "./upstream/binaries";
import { prepareStandIn, type StandIn, serveStandIn } from "./upstream/stand-in";
import { eventually, together } from "./wait";

export type { Result, Spec };

export interface LabOptions extends Partial<Versions>, Pick<Settings, "unhurried" | "machines"> {
  name: string;
  /** Any of `mirror`, `mirror2`, `cp1`, `cp2`..., `w1`, `w2`... */
  hosts: string[];
  /** By default a complete Pulumi on PATH, or else the oldest. */
  pulumi?: PulumiChoice;
  source?: Source;
  /** Debian packages that the hosts have beside the usual ones. */
  packages?: string[];
}

const BOOTS_AT_ONCE = 8;
const labsFolder = join(labHome, "labs");
const list = (folder: string) => (existsSync(folder) ? readdirSync(folder) : []);
const settingsFile = (name: string) => join(labsFolder, name, "lab.json");
// Namespaces and cgroups are named across the machine, and two lab homes may each have a "demo".
const networkOf = (name: string) => new Network(`airlock-${fingerprint(labHome).slice(0, 4)}-${name}`);
const hostOf = (lab: string, host: string, kind?: MachineKind) =>
  new (kind ? VirtualMachine : Host)(host, join(labsFolder, lab, "hosts", host), networkOf(lab));
// The same on every run, so that a cached lock stays valid, and below the ports that the kernel hands out.
const standInPort = (name: string) => 20000 + (Number.parseInt(fingerprint([labHome, name]), 16) % 10000);

/** Hosts with real systemd on a network with no route out, and an operator's side from which to drive them. */
export class Lab {
  /** The stack's folder. */
  readonly folder: string;
  readonly privateKeyFile: string;
  readonly knownHostsFile: string;
  readonly busybox = busybox;
  readonly name: string;
  readonly hosts: string[];
  /** The operator's programs, home folder and backend lie here. */
  readonly home: string;

  private readonly moved = new Map<string, string>();

  private constructor(private readonly settings: Settings & { system: string }) {
    this.name = settings.name;
    this.hosts = settings.hosts;
    this.home = join(labsFolder, this.name);
    this.folder = join(this.home, "stack");
    this.privateKeyFile = join(this.home, "id_ed25519");
    this.knownHostsFile = join(this.home, "known_hosts");
  }

  /** Boots a new lab, in place of any other of that name. */
  static async start(options: LabOptions): Promise<Lab> {
    const { name, hosts, kubernetesVersion = defaultKubernetesVersion, source = chooseSource() } = options;
    const usual = source === "packages" ? debianVersions : newest;
    const { containerd = (isPackaged(kubernetesVersion) ? usual : newest).containerd, registry = usual.registry } =
      options;
    const { machines, unhurried, etcd, ownCoredns = !isPackaged(kubernetesVersion) } = options;
    const versions = { kubernetesVersion, containerd, registry, ownCoredns, etcd };
    hosts.forEach(addressOf);
    requireRoot();
    requireKernel();
    await prepareMachine();
    await Lab.remove(name);

    const [system, pulumi, kubectl, standIn] = await together([
      hostRoot(options.packages),
      pulumiFolder(source, options.pulumi),
      kubectlPath(kubernetesVersion, source),
      source === "packages" ? prepareStandIn(standInPort(name), versions) : undefined,
      ...Object.values(machines ?? {}).map(machineImage),
    ]);
    const lab = new Lab({ name, hosts, ...versions, standIn, system, unhurried, machines });
    try {
      await step(`booting ${hosts.length > 9 ? `${hosts.length} hosts` : hosts.join(", ") || "no hosts"}`, () =>
        lab.create({ pulumi, kubectl }),
      );
    } catch (error) {
      await lab.down();
      throw error;
    }
    return lab;
  }

  static exists(name: string): boolean {
    return existsSync(settingsFile(name)) && namespaceExists(networkOf(name).operator);
  }

  static attach(name: string): Lab {
    requireRoot();
    if (!Lab.exists(name)) throw new Error(`no lab named ${name} is running; npm run demo starts the demo lab`);
    return new Lab(JSON.parse(readFileSync(settingsFile(name), "utf8")));
  }

  /** Every lab that has left anything behind, running or not. */
  static names(): string[] {
    return list(labsFolder);
  }

  /** Removes a lab's processes, namespaces, cgroups and files, however far it got. */
  static async remove(name: string): Promise<void> {
    if (!/^[a-z0-9][a-z0-9-]*$/.test(name)) {
      throw new Error(`a lab's name has lower-case letters, digits and hyphens, unlike "${name}"`);
    }
    await together(list(join(labsFolder, name, "hosts")).map((host) => hostOf(name, host).powerOff()));
    await networkOf(name).remove();
    await must(["rm", "-rf", "--one-file-system", join(labsFolder, name)]);
  }

  /** Absent in official mode. */
  get standIn(): StandIn | undefined {
    return this.settings.standIn;
  }

  get hasMachines(): boolean {
    return this.settings.machines !== undefined;
  }

  /** Removes the lab, and fails if ShellCheck objects to a script that Airlock rendered in it. */
  async down(): Promise<void> {
    const objections = await shellCheck(this.home).finally(async () => {
      if (!process.env.AIRLOCK_LAB_KEEP) await Lab.remove(this.name);
    });
    if (objections) throw new Error(`ShellCheck objects to scripts that ran on the hosts:\n${objections}`);
  }

  /** Makes the upstream and `spec()` those of other versions, and gives `edited` with those in it. */
  async atVersions(versions: Partial<Versions>, edited: Spec): Promise<Spec> {
    const from = this.settings.kubernetesVersion;
    const { kubernetesVersion, standIn } = Object.assign(this.settings, versions);
    if (standIn) this.settings.standIn = await prepareStandIn(standIn.port, this.settings, from);
    const { upstream, runtime } = this.spec();
    return Object.assign(edited, { kubernetesVersion, upstream, runtime });
  }

  address(host: string): string {
    return this.moved.get(host) ?? addressOf(this.host(host).name);
  }

  spec(): Spec {
    return specFor(this.settings, this);
  }

  writeSpec(spec: object): void {
    writeFileSync(join(this.folder, "cluster.yaml"), stringify(spec, { aliasDuplicateObjects: false }));
  }

  /** Runs `airlock bundle create` on the connected side. The stand-in upstream is up for that long only. */
  bundle(env?: RunOptions["env"]): Promise<string> {
    return this.withUpstream(async () => {
      const argv = [process.execPath, join(this.home, "bin/airlock"), "bundle", "create", "cluster.yaml"];
      const result = await step("making the bundle", () => run(argv, { cwd: this.folder, env }));
      return outputOf(argv, result) + result.stderr;
    });
  }

  /** Keeps the spec's `upstream` reachable from this machine's own network while `work` runs. */
  async withUpstream<T>(work: () => Promise<T>): Promise<T> {
    const upstream = this.standIn && (await serveStandIn(this.standIn));
    try {
      return await work();
    } finally {
      await upstream?.stop();
    }
  }

  /** Starts a command on the operator side. The child's pid is the command's own. */
  spawn(
    argv: string[],
    options: Omit<RunOptions, "input"> & { stdio?: StdioOptions; detached?: boolean } = {},
  ): ChildProcess {
    const [command = "", ...args] = inside(networkOf(this.name).operator, argv);
    const cwd = resolve(this.folder, options.cwd ?? ".");
    // Only in tests, so that the benchmark and the demo run Airlock as users do.
    const recording = process.env.VITEST ? recordingScripts(this.home) : {};
    return spawn(command, args, {
      ...options,
      cwd,
      env: { ...operatorEnvironment(this.home), ...recording, PWD: cwd, ...options.env },
    });
  }

  run(argv: string[], { input, ...options }: RunOptions = {}): Promise<Result> {
    return collect(this.spawn(argv, options), input);
  }

  /** Like `run`, but gives the output alone and throws if the command fails. */
  async must(argv: string[], options?: RunOptions): Promise<string> {
    return outputOf(argv, await this.run(argv, options));
  }

  async saveKubeconfig(): Promise<void> {
    const text = await this.must(["pulumi", "stack", "output", "kubeconfig", "--show-secrets"]);
    await rm(join(this.folder, "kubeconfig"), { force: true });
    await writeFile(join(this.folder, "kubeconfig"), text, { mode: 0o600 });
  }

  /** The operator-side command that logs in to a host as root. */
  sshCommand(host: string): string[] {
    return sshAsRoot(this.address(host), this, this.settings.machines?.[host] ? 60 : 5);
  }

  /** Runs a bash script as root on a host. */
  ssh(host: string, script: string, { input }: Pick<RunOptions, "input"> = {}): Promise<Result> {
    return this.run([...this.sshCommand(host), script], { input });
  }

  /** Keeps the operator side from some TCP ports of every host, as a firewall would. */
  async closePorts(range: string): Promise<void> {
    await this.must(["ip", "rule", "add", "ipproto", "tcp", "dport", range, "prohibit"]);
  }

  /** Gives every host a second card, until its next power cut, on a network that the operator side has no way into. */
  async addInnerNetwork(): Promise<void> {
    await together(this.hosts.map((host) => networkOf(this.name).plugInner(host)));
  }

  /** Installs .deb files on a host, as its owner might have. */
  async install(host: string, files: string[]): Promise<void> {
    for (const [index, file] of files.entries())
      outputOf([file], await this.ssh(host, `cat > /tmp/${index}.deb`, { input: await readFile(file) }));
    outputOf(
      ["dpkg"],
      await this.ssh(
        host,
        "DEBIAN_FRONTEND=noninteractive apt-get install -y -o DPkg::Options::=--force-confold /tmp/*.deb && rm /tmp/*.deb",
      ),
    );
  }

  /** All that the operator side has sent so far, with its headers. What passes between hosts does not count. */
  async bytesSent(): Promise<number> {
    return JSON.parse(await this.must(["ip", "-json", "-statistics", "link", "show", "lab0"]))[0].stats64.tx.bytes;
  }

  async bundleSize(): Promise<number> {
    return Number.parseInt(await this.must(["du", "--bytes", "--summarize", this.spec().bundle]), 10);
  }

  /** Gives hosts other addresses, now or as `boot` starts them, and files their host keys under those. */
  async moveHosts(addresses: Record<string, string>): Promise<void> {
    const renamed = new Map(Object.entries(addresses).map(([host, address]) => [this.address(host), address]));
    const known = await readFile(this.knownHostsFile, "utf8");
    await writeFile(
      this.knownHostsFile,
      known.replace(/^\S+/gm, (address) => renamed.get(address) ?? address),
    );
    for (const [host, address] of Object.entries(addresses)) {
      this.moved.set(host, address);
      if (this.host(host).running) await networkOf(this.name).setAddress(host, address);
    }
    await this.must(["ip", "neighbour", "flush", "dev", "lab0"]);
  }

  /** Pulls a host's cable, or plugs it in again. */
  async setLink(host: string, state: "up" | "down"): Promise<void> {
    await this.must(["ip", "link", "set", `to-${this.host(host).name}`, state]);
  }

  powerOff(host: string): Promise<void> {
    return this.host(host).powerOff();
  }

  /** Boots a host from its disk, unless it is running, and waits for sshd. */
  async boot(name: string): Promise<void> {
    const host = this.host(name);
    await host.powerOn(await this.systemOf(name));
    if (this.moved.has(name)) await networkOf(this.name).setAddress(name, this.address(name));
    await eventually(`sshd on ${name}`, host.bootSeconds, async () => {
      // Until systemd lifts /run/nologin, only root may log in.
      if (host.running) await this.must([...this.sshCommand(name), "test ! -e /run/nologin"]);
    });
    if (!host.running) throw new Error(`${name} did not boot:\n${host.bootLog}`);
  }

  /** Restarts a host as its owner would, and waits until its boot has ended. */
  async reboot(name: string): Promise<void> {
    const bootId = async () => outputOf([name], await this.ssh(name, "cat /proc/sys/kernel/random/boot_id"));
    const before = await bootId();
    await this.ssh(name, "systemctl reboot");
    await eventually(`${name} to boot again`, this.host(name).bootSeconds, async () => {
      if ((await bootId()) === before) throw new Error("it has not shut down");
    });
    await this.ssh(name, "timeout 600 systemctl is-system-running --wait");
  }

  /** Boots a host from a blank disk. Only its host key stays. */
  async wipe(name: string): Promise<void> {
    await this.powerOff(name);
    await this.host(name).format(await this.systemOf(name), await readFile(`${this.privateKeyFile}.pub`, "utf8"));
    await this.boot(name);
  }

  /** Cuts the power of some hosts, keeps their disks, and boots them. What this gives brings them back to that moment. */
  async keepDisks(hosts: string[]): Promise<() => Promise<void>> {
    const whileOff = async (work: (host: Host) => Promise<void>) => {
      await together(hosts.map((name) => this.powerOff(name)));
      for (const name of hosts) await work(this.host(name));
      await together(hosts.map((name) => this.boot(name)));
    };
    await whileOff((host) => host.keepDisk());
    return () => whileOff((host) => host.restoreDisk());
  }

  async wipeAll(): Promise<void> {
    const limit = pLimit(BOOTS_AT_ONCE);
    await together(this.hosts.map((host) => limit(() => this.wipe(host))));
  }

  private host(name: string): Host {
    if (!this.hosts.includes(name)) throw new Error(`the lab has no host ${name}; it has ${this.hosts.join(", ")}`);
    return hostOf(this.name, name, this.settings.machines?.[name]);
  }

  private async systemOf(name: string): Promise<string> {
    const kind = this.settings.machines?.[name];
    return kind ? machineImage(kind) : this.settings.system;
  }

  private async create(programs: { pulumi: string; kubectl: string }): Promise<void> {
    await mkdir(this.home, { recursive: true, mode: 0o700 });
    const [knownHosts] = await together([
      together(this.hosts.map((host) => this.host(host).createIdentity())),
      createKey(this.privateKeyFile),
      createWorkspace(this.home, programs),
      networkOf(this.name).create(),
    ]);
    await writeFile(this.knownHostsFile, knownHosts.join(""));
    this.writeSpec(this.spec());
    await together([this.must(["pulumi", "stack", "init", "dev"]), this.wipeAll()]);
    // Written last: a lab that has this file is whole.
    await writeFile(settingsFile(this.name), JSON.stringify(this.settings));
  }
}
