import { copyFile, readdir, rm, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { cached } from "../cache";
import { must, onPath } from "../command";
import { installPackages } from "../machine";
import { LOGINS } from "./root";

/** `debian` is a stock Debian 13. `selinux` has SELinux enforcing in place of AppArmor, and firewalld. */
export type MachineKind = "debian" | "selinux";

const STOCK = ["linux-image-cloud-amd64", "openssh-server", "sudo", "dbus", "libpam-systemd"];
const PACKAGES: Record<MachineKind, string[]> = {
  debian: [...STOCK, "apparmor"],
  selinux: [...STOCK, "selinux-basics", "selinux-policy-default", "auditd", "firewalld"],
};
const TOOLS = {
  "qemu-system-x86_64": "qemu-system-x86",
  "qemu-img": "qemu-utils",
  mmdebstrap: "mmdebstrap",
  sfdisk: "fdisk",
  "mkfs.ext4": "e2fsprogs",
};
const [ROOT_MIB, SWAP_MIB] = [12288, 256];
const SWAP_UUID = "5a1d0c1e-7a57-4c0f-9a11-0123456789ab";

/** The name under which QEMU hands a machine the archive of its own files in /etc. */
export const IDENTITY = "opt/lab/identity";

const setUp = `${LOGINS}
  printf '%s\\n' '/dev/vda1 / ext4 errors=remount-ro 0 0' 'UUID=${SWAP_UUID} none swap sw 0 0' > /etc/fstab
  cat > /etc/systemd/system/lab-identity.service <<'END'
[Unit]
DefaultDependencies=no
After=systemd-remount-fs.service
Before=sysinit.target networking.service
ConditionPathExists=!/etc/ssh/ssh_host_ed25519_key
[Service]
Type=oneshot
ExecStart=/bin/sh -ec 'modprobe qemu_fw_cfg; tar -xmf /sys/firmware/qemu_fw_cfg/by_name/${IDENTITY}/raw -C /etc --no-overwrite-dir; if command -v restorecon; then restorecon -R /etc/ssh /etc/network /etc/hosts /etc/hostname; fi; cat /etc/hostname > /proc/sys/kernel/hostname; sync'
[Install]
WantedBy=sysinit.target
END
  systemctl enable lab-identity.service
  # These would start at a random time, and take an emulated processor for minutes.
  systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service
  rm -f /etc/ssh/ssh_host_* /etc/resolv.conf
  : > /etc/machine-id; : > /etc/resolv.conf
`;

/** Debian's policy keeps firewalld from its own D-Bus service, so that one domain is permissive. */
const label = `
  echo '(typepermissive firewalld_t)' > /tmp/lab.cil; semodule -n -s default -i /tmp/lab.cil; rm -f /tmp/lab.cil /.autorelabel
  sed -i 's/^SELINUX=.*/SELINUX=enforcing/' /etc/selinux/config
  setfiles -F /etc/selinux/default/contexts/files/file_contexts /
`;

async function writeDisk(root: string, disk: string): Promise<void> {
  await writeFile(disk, "");
  await truncate(disk, (ROOT_MIB + SWAP_MIB + 2) * 2 ** 20);
  const table = `label: gpt\nstart=1MiB,size=${ROOT_MIB}MiB,type=linux\nsize=${SWAP_MIB}MiB,type=swap\n`;
  await must(["sfdisk", "--quiet", disk], { input: table });
  await must(["mkfs.ext4", "-q", "-d", root, "-E", `offset=${2 ** 20},nodiscard`, disk, `${ROOT_MIB}M`]);
  const swap = `${disk}.swap`;
  await writeFile(swap, "", { mode: 0o600 });
  await truncate(swap, SWAP_MIB * 2 ** 20);
  await must(["mkswap", "--uuid", SWAP_UUID, swap]);
  await must(["dd", `if=${swap}`, `of=${disk}`, "bs=1M", "count=1", `seek=${ROOT_MIB + 1}`, "conv=notrunc"]);
  await rm(swap);
}

/** A folder with `root`, the `disk` that was made of it, its `vmlinuz` and its `initrd.img`. */
export async function machineImage(kind: MachineKind): Promise<string> {
  const missing = Object.entries(TOOLS).flatMap(([program, name]) => (onPath(program) ? [] : name));
  if (missing.length > 0) await installPackages([...missing, "debian-archive-keyring"]);
  const [packages, script] = [PACKAGES[kind], setUp + (kind === "selinux" ? label : "")];
  return cached(`machine-${kind}`, { packages, script }, async (folder) => {
    const root = join(folder, "root");
    const options = ["--variant=important", "--architectures=amd64", `--include=${packages.join()}`];
    await must(["unshare", "--mount", "mmdebstrap", ...options, "trixie", root]);
    await must(["chroot", root, "/bin/sh", "-e"], { input: script, env: { PATH: "/usr/sbin:/usr/bin" } });
    await writeDisk(root, join(folder, "disk"));
    for (const file of await readdir(join(root, "boot"))) {
      const name = /^(vmlinuz|initrd\.img)-/.exec(file)?.[1];
      if (name) await copyFile(join(root, "boot", file), join(folder, name));
    }
  });
}
