import { join } from "node:path";
import { cached } from "../cache";
import { must } from "../command";
import { debootstrap, suite } from "../sources/debian";

const usual = [
  "conntrack",
  "curl",
  "dbus",
  "haproxy",
  "iproute2",
  "iptables",
  "keepalived",
  "kmod",
  "libseccomp2",
  "openssh-server",
  "openssl",
  "procps",
  "sudo",
  "systemd",
  "systemd-sysv",
  "wget",
];

/** Units that reach for hardware or for the kernel that all hosts share, and others that only make noise. */
const masked = [
  "apt-daily-upgrade.timer",
  "apt-daily.timer",
  "console-getty.service",
  "dev-hugepages.mount",
  "e2scrub_all.timer",
  "e2scrub_reap.service",
  "fstrim.timer",
  "getty.target",
  "haproxy.service",
  "proc-sys-fs-binfmt_misc.automount",
  "proc-sys-fs-binfmt_misc.mount",
  "sys-fs-fuse-connections.mount",
  "sys-kernel-config.mount",
  "sys-kernel-debug.mount",
  "sys-kernel-tracing.mount",
  "systemd-binfmt.service",
  "systemd-journald-audit.socket",
  "systemd-pstore.service",
];

/** `root`, and `ops` with sudo, both with the lab's key. */
export const LOGINS = `  useradd --create-home --shell /bin/bash --password '*' ops
  echo 'ops ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/ops
  chmod 440 /etc/sudoers.d/ops
  echo 'HostKey /etc/ssh/ssh_host_ed25519_key' > /etc/ssh/sshd_config.d/lab.conf
  echo 'AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/authorized_keys/%u' >> /etc/ssh/sshd_config.d/lab.conf
`;

const setUp = `
  systemctl mask ${masked.join(" ")}
${LOGINS}  echo 'ReadKMsg=no' >> /etc/systemd/journald.conf
  rm -f /etc/ssh/ssh_host_* /etc/machine-id /var/lib/dbus/machine-id /etc/resolv.conf /usr/lib/sysctl.d/*
  rm -rf /var/cache/apt/* /var/lib/apt/lists/*
  touch /etc/resolv.conf
`;

/** The read-only Debian system under every host. It holds no Kubernetes program and no container runtime. */
export async function hostRoot(more: string[] = []): Promise<string> {
  const packages = [...usual, ...more];
  const built = await cached("host-root", { suite, packages, setUp }, async (folder) => {
    const root = join(folder, "root");
    await debootstrap(root, packages);
    await must(["chroot", root, "/bin/sh", "-e"], {
      input: setUp,
      env: { PATH: `${process.env.PATH}:/usr/sbin:/usr/bin` },
    });
  });
  return join(built, "root");
}
