import { z } from "zod";
import * as v from "./values";

const isPlainPath = (path: string): boolean =>
  path.startsWith("/") &&
  path
    .split("/")
    .slice(1)
    // The longest name leaves room for that of the temporary file beside it.
    .every((part) => !["", ".", ".."].includes(part) && Buffer.byteLength(part) <= 240 && !/\p{Cc}|\p{Cs}/u.test(part));

const MODE = 'must be three or four octal digits in quotes, such as "0640"';
const ACCOUNT = "must be the name or the number of an account on the machine, in quotes";
const account = z.string(ACCOUNT).regex(/^(\d{1,10}|[A-Za-z_][\w.@-]{0,63}\$?)$/, ACCOUNT);
const hostName = z
  .string()
  .max(253, "must be at most 253 characters")
  .regex(/^[a-z0-9]([\w-]*[a-z0-9])?(\.[a-z0-9]([\w-]*[a-z0-9])?)*$/i, "must be one host name, such as ntp.site");

const fileSchema = z.strictObject({
  /** The absolute path of the file on the machine. Missing folders are created. */
  path: z
    .string()
    .max(1024, "must be at most 1024 characters")
    .refine(
      isPlainPath,
      "must be a file's absolute path with no //, .. or control character, such as /etc/acme/a.conf",
    ),
  /** The text of the file. Give either `content` or `source`. */
  content: z.string().optional(),
  /** A file on the machine that runs Pulumi, which is copied byte for byte. It may hold up to 1 MiB. */
  source: v.path.optional(),
  /** The permissions, in octal and in quotes. Default `"0644"`, or `"0600"` for a secret. */
  mode: z
    .string(MODE)
    .regex(/^0?[0-7]{3,4}$/, MODE)
    .optional(),
  /** The user who owns the file, by name or number. */
  owner: account.default("root"),
  /** The group of the file, by name or number. */
  group: account.default("root"),
  /**
   * Keeps the content out of previews and reports, and encrypts it in the state. Content that comes from a Pulumi secret,
   * or that holds a private key, is always treated so.
   */
  secret: z.boolean().default(false),
  /**
   * The systemd units or static pods that must restart when the content changes, such as `rsyslog.service` or
   * `kube-apiserver`.
   */
  restarts: z
    .array(z.string().regex(/^\w[\w:.@-]{0,200}$/, "must be a systemd unit or a static pod, such as rsyslog.service"))
    .default([]),
});

export const osSchema = z.strictObject({
  /** Files to put on the machine. A file replaces one with the same `path` in a wider `os`. */
  files: z.array(fileSchema).default([]),
  /** Kernel parameters, such as `vm.max_map_count: 262144`. They are set at once, and at each boot. */
  sysctls: z
    .record(
      z.string().regex(/^[a-z]\w*(\.\w[\w/:@-]*)+$/, "must be a sysctl's name with dots, such as vm.max_map_count"),
      z.union(
        [z.int(), z.string().regex(/^[!-~]([ -~\t]{0,1000}[!-~])?$/, "must be one line, with no space at either end")],
        "must be a whole number, or one line of text",
      ),
    )
    .default({}),
  /** Kernel modules, such as `iscsi_tcp`. They are loaded at once, and at each boot. */
  modules: z.array(z.string().regex(/^\w[\w-]{0,63}$/, "must be a module's name, such as iscsi_tcp")).default([]),
  /**
   * Files with CA certificates, on the machine that runs Pulumi, to add to the system's trust store: PEM, DER or PKCS #7.
   * A change restarts the container runtime.
   */
  trustedCaFiles: z.array(v.path).default([]),
  /** Maps a host name to its IP address, in `/etc/hosts`. */
  hostsEntries: z.record(hostName, v.address).default({}),
  /**
   * NTP servers, by name or address, for the machine's chrony, ntpd or systemd-timesyncd. The list replaces that of a
   * wider `os`.
   */
  timeServers: z.array(z.union([v.address, hostName], "must be one host name or IP address")).optional(),
});

export type OsSpec = z.output<typeof osSchema>;
