import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { labHome } from "./cache";
import { must, onPath, run } from "./command";
import { step } from "./progress";

const packageOf = {
  debootstrap: "debootstrap",
  "dpkg-deb": "dpkg",
  ip: "iproute2",
  ssh: "openssh-client",
  "ssh-keygen": "openssh-client",
  nsenter: "util-linux",
  unshare: "util-linux",
  setpriv: "util-linux",
  curl: "curl",
  shellcheck: "shellcheck",
  tar: "tar",
};

const APT_WAIT_SECONDS = 600;

/** This machine's architecture, as Go, Debian and OCI spell it. */
export const architecture = process.arch === "x64" ? "amd64" : process.arch;

export function requireRoot(): void {
  if (process.platform !== "linux") throw new Error("the lab needs Linux: its hosts are made of kernel namespaces");
  if (process.getuid?.() !== 0) {
    throw new Error('the lab needs root, to make namespaces and cgroups: run it with sudo env "PATH=$PATH"');
  }
}

/** Hosts share this machine's kernel and may not load modules into it. */
export function requireKernel(): void {
  if (!existsSync("/proc/sys/net/bridge")) {
    throw new Error("the lab needs the kernel's br_netfilter module: run modprobe br_netfilter");
  }
}

let prepared: Promise<void> | undefined;

export function prepareMachine(): Promise<void> {
  prepared ??= installMissing();
  return prepared;
}

async function installMissing(): Promise<void> {
  requireRoot();
  const missing = [...new Set(Object.entries(packageOf).flatMap(([program, name]) => (onPath(program) ? [] : name)))];
  if (missing.length > 0) await installPackages(missing);
}

export async function installPackages(missing: string[]): Promise<void> {
  if (!onPath("apt-get")) throw new Error(`the lab needs these packages on this machine: ${missing.join(", ")}`);
  // Ubuntu's debootstrap cannot verify Debian without the keyring.
  if (missing.includes("debootstrap")) missing.push("debian-archive-keyring");
  await step(`installing ${missing.join(", ")}`, async () => {
    const env = { DEBIAN_FRONTEND: "noninteractive" };
    // The lab's processes take turns, since apt can wait for dpkg's lock but not for that of its lists.
    mkdirSync(labHome, { recursive: true });
    const turn = ["flock", "--verbose", "--wait", `${APT_WAIT_SECONDS}`, join(labHome, "apt.lock")];
    const apt = [...turn, "apt-get", "-o", `DPkg::Lock::Timeout=${APT_WAIT_SECONDS}`];
    // One unreachable third-party source fails the update, yet the install may still work.
    await run([...apt, "update"], { env });
    await must([...apt, "install", "--yes", "--no-install-recommends", ...missing], { env });
  });
}
