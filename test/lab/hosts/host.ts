import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { closeSync, existsSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { chmod, mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { must } from "../command";
import { createCgroups, removeCgroups } from "./cgroups";
import { addressOf, inside, type Network } from "./network";
import { identify, isAlive, kill, type ProcessId } from "./process-id";
import { createKey } from "./ssh";

interface Power {
  supervisor?: ProcessId;
  cgroups: string[];
}

/** One machine of the lab: a disk that lasts, and namespaces that last until the power goes. */
export class Host {
  readonly bootSeconds: number = 90;
  protected readonly disk: string;
  private readonly keyFile: string;
  private readonly powerFile: string;
  private readonly logFile: string;

  constructor(
    readonly name: string,
    private readonly folder: string,
    protected readonly network: Network,
  ) {
    this.disk = join(folder, "disk");
    this.keyFile = join(folder, "host_key");
    this.powerFile = join(folder, "power.json");
    this.logFile = join(folder, "boot.log");
  }

  get running(): boolean {
    return isAlive(this.power()?.supervisor);
  }

  get bootLog(): string {
    return readFileSync(this.logFile, "utf8");
  }

  /** Makes the host's key, and gives its line for known_hosts. */
  async createIdentity(): Promise<string> {
    await mkdir(this.folder, { recursive: true });
    return `${addressOf(this.name)} ${await createKey(this.keyFile)}`;
  }

  /** Gives the host a blank disk. It must be off. */
  async format(system: string, authorizedKey: string): Promise<void> {
    await rm(this.disk, { recursive: true, force: true });
    for (const part of ["changes", "work", "root"]) await mkdir(join(this.disk, part), { recursive: true });
    await must(["cp", "-a", join(system, "var"), join(this.disk, "var")]);

    await this.writeIdentity(join(this.disk, "changes/etc"), authorizedKey, {
      "machine-id": `${randomBytes(16).toString("hex")}\n`,
    });
    await chmod(join(this.disk, "changes"), 0o755);
  }

  /** The files of /etc that differ from host to host. */
  protected async writeIdentity(etc: string, authorizedKey: string, more: Record<string, string>): Promise<void> {
    // Not the node's name, so that a cluster which relies on the hostname is caught.
    const hostname = `host-${this.name}`;
    const files = {
      hostname: `${hostname}\n`,
      hosts: `127.0.0.1 localhost\n127.0.1.1 ${hostname}\n::1 localhost\n`,
      "ssh/authorized_keys/root": authorizedKey,
      "ssh/authorized_keys/ops": authorizedKey,
      "ssh/ssh_host_ed25519_key.pub": await readFile(`${this.keyFile}.pub`, "utf8"),
      ...more,
    };
    for (const [path, text] of Object.entries(files)) {
      await mkdir(dirname(join(etc, path)), { recursive: true });
      await writeFile(join(etc, path), text);
    }
    // Whatever the caller's umask, sshd wants these readable by all and writable by root alone.
    await must(["chmod", "-R", "u=rwX,go=rX", etc]);
    await writeFile(join(etc, "ssh/ssh_host_ed25519_key"), await readFile(this.keyFile), { mode: 0o600 });
  }

  /** The host must be off, as for `restoreDisk`. */
  async keepDisk(): Promise<void> {
    await rm(`${this.disk}.kept`, { recursive: true, force: true });
    await must(["cp", "-a", "--reflink=auto", this.disk, `${this.disk}.kept`]);
  }

  async restoreDisk(): Promise<void> {
    await rm(this.disk, { recursive: true });
    await rename(`${this.disk}.kept`, this.disk);
  }

  async powerOn(system: string): Promise<void> {
    if (this.running) return;
    // A host that shut itself down has left its namespace and cgroups behind.
    await this.powerOff();
    await this.start(system);
  }

  /** For the supervisor of a host that has asked to be rebooted. Until the next one runs, a power cut ends this one. */
  async restart(system: string): Promise<void> {
    await this.release();
    await this.start(system);
  }

  private async start(system: string): Promise<void> {
    await this.network.plug(this.name);
    const namespace = this.network.namespaceOf(this.name);
    const cgroups = createCgroups(namespace);
    const unshare = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"];
    const boot = ["bash", join(__dirname, "boot.sh"), system, this.disk, ...cgroups.joined];
    const loader = createRequire(__filename).resolve("tsx/cjs");
    const restart = [process.execPath, "--require", loader, join(__dirname, "restart.ts")];
    const own = [this.name, this.folder, this.network.operator, system];
    const supervise = ["bash", join(__dirname, "supervise.sh"), ...restart, ...own, "--"];
    await this.launch([...supervise, ...cgroups.prefix, ...inside(namespace, [...unshare, ...boot])], cgroups.owned);
  }

  protected async launch([command = "", ...args]: string[], cgroups: string[]): Promise<void> {
    const log = openSync(this.logFile, "w");
    const child = spawn(command, args, { cwd: "/", detached: true, stdio: ["ignore", log, log] });
    closeSync(log);
    const power: Power = { supervisor: child.pid ? identify(child.pid) : undefined, cgroups };
    writeFileSync(this.powerFile, JSON.stringify(power));
    await once(child, "spawn");
    child.unref();
  }

  /** A power cut: the supervisor's death kills systemd, and the kernel then kills the rest. */
  async powerOff(): Promise<void> {
    this.cutPower();
    await this.release();
    await rm(this.powerFile, { force: true });
  }

  private async release(): Promise<void> {
    await removeCgroups(this.power()?.cgroups ?? []);
    await this.network.unplug(this.name);
  }

  protected cutPower(): void {
    kill(this.power()?.supervisor);
  }

  private power(): Power | undefined {
    return existsSync(this.powerFile) ? JSON.parse(readFileSync(this.powerFile, "utf8")) : undefined;
  }
}
