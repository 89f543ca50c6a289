import { randomUUID } from "node:crypto";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { must } from "../command";
import { eventually } from "../wait";
import { Host } from "./host";
import { IDENTITY } from "./machine-image";
import { addressOf, inside, macOfHost } from "./network";

const KERNEL_LINE = [
  "root=/dev/vda1 ro console=ttyS0 net.ifnames=0 mitigations=off",
  // An emulated processor takes long to find its disks, and has no use for sshd on a VM socket.
  "systemd.default_device_timeout_sec=600 systemd.ssh_auto=no",
].join(" ");

/** A host with its own kernel, under QEMU's software emulation. Its `system` is the folder of a `machineImage`. */
export class VirtualMachine extends Host {
  override readonly bootSeconds = 900;

  override async format(system: string, authorizedKey: string): Promise<void> {
    await rm(this.disk, { recursive: true, force: true });
    await mkdir(this.disk, { recursive: true });
    const overlay = ["-f", "qcow2", "-F", "raw", "-b", join(system, "disk"), join(this.disk, "disk.qcow2")];
    await must(["qemu-img", "create", ...overlay]);
    const card = `auto eth0\niface eth0 inet static\n  address ${addressOf(this.name)}/24\n`;
    await this.writeIdentity(join(this.disk, "etc"), authorizedKey, { "network/interfaces.d/eth0": card });
    await must(["tar", "-cf", "identity.tar", "-C", "etc", "."], { cwd: this.disk });
    await writeFile(join(this.disk, "uuid"), randomUUID());
  }

  override async powerOn(system: string): Promise<void> {
    if (this.running) return;
    await this.powerOff();
    const options = {
      accel: "tcg,thread=multi",
      machine: "q35",
      // Go needs the instructions for AES to do TLS at a bearable speed.
      cpu: "Westmere",
      smp: "2",
      m: "3072",
      uuid: (await must(["cat", join(this.disk, "uuid")])).trim(),
      kernel: join(system, "vmlinuz"),
      initrd: join(system, "initrd.img"),
      append: `${KERNEL_LINE}${system.includes("machine-selinux") ? " security=selinux" : ""}`,
      drive: `file=${join(this.disk, "disk.qcow2")},if=virtio,cache=unsafe`,
      fw_cfg: `name=${IDENTITY},file=${join(this.disk, "identity.tar")}`,
      // A tap on the lab's bridge. QEMU's user networking would be a way out.
      nic: `tap,ifname=${await this.network.plugTap(this.name)},script=no,downscript=no,model=virtio-net-pci,mac=${macOfHost(this.name)}`,
      device: "virtio-rng-pci",
      display: "none",
      serial: "stdio",
    };
    const flags = Object.entries(options).flatMap(([name, value]) => [`-${name}`, value]);
    await this.launch(inside(this.network.operator, ["qemu-system-x86_64", "-nodefaults", ...flags]), []);
  }

  override async powerOff(): Promise<void> {
    this.cutPower();
    // Until then, QEMU holds its lock on the disk.
    await eventually(`${this.name} to stop`, 60, () => {
      if (this.running) throw new Error("QEMU still runs");
    });
    await super.powerOff();
  }
}
