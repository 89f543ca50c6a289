import { z } from "zod";
import { type DataKind, ETCD_DATA, KUBELET_DATA } from "../../files/places";
import { DRIVERS } from "../../runtime/drivers";

export const FOLDERS: Record<DataKind, string[]> = {
  etcd: [ETCD_DATA],
  runtime: DRIVERS.map(({ storage }) => storage.folder),
  kubelet: [KUBELET_DATA],
};
const EXAMPLE = "must be the path at which the disk is mounted, such as /mnt/data";

function faultOf(kind: DataKind, path: string): string | undefined {
  if (path.startsWith("/dev/")) return `${EXAMPLE}, and not its device`;
  if (path === "/") return "must not be the root file system; leave the key out";
  // These go into systemd units, which would read other characters as their own syntax.
  if (!/^(\/[\w.+@-]+){1,16}$/.test(path) || /\/\.\.?(\/|$)/.test(path) || path.length > 100)
    return `${EXAMPLE}, with at most 100 letters, digits and / _ . + @ -`;
  if (/^\/(dev|proc|sys|run|tmp)(\/|$)/.test(path)) return "must be a path that keeps its data through a reboot";
  const holder = Object.values(FOLDERS)
    .flat()
    .find((folder) => `${path}/`.startsWith(`${folder}/`));
  if (!holder || FOLDERS[kind].includes(path)) return undefined;
  return `must not lie in ${holder}; mount the disk elsewhere, such as at /mnt/data`;
}

function mountPoint(kind: DataKind): z.ZodOptional<z.ZodUnion<readonly [z.ZodString, z.ZodLiteral<false>]>> {
  const path = z.string().overwrite((value) => value.replace(/(?<=.)\/$/, ""));
  return z
    .union([path, z.literal(false)], `${EXAMPLE}, or false`)
    .superRefine((value, context) => {
      const message = value !== false && faultOf(kind, value);
      if (message) context.addIssue({ code: "custom", message });
    })
    .optional();
}

export const dataDisksSchema = z.strictObject({
  /**
   * The mount point of the disk for `/var/lib/etcd`. In `cluster.yaml`, workers ignore it. On a node, `false` takes
   * back the shared entry.
   */
  etcd: mountPoint("etcd"),
  /** The mount point of the disk for the runtime's images and containers, such as `/var/lib/containerd`, or `false`. */
  runtime: mountPoint("runtime"),
  /** The mount point of the disk for `/var/lib/kubelet`, or `false`. */
  kubelet: mountPoint("kubelet"),
});

export type DataDisksSpec = z.output<typeof dataDisksSchema>;
