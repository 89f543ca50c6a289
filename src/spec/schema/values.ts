import { isIP } from "node:net";
import { z } from "zod";
import {
  canonical,
  familyOf,
  isAddress,
  isRange,
  isRegistryHost,
  messageOf,
  parseReference,
  rangesOf,
} from "../../base";

const LABEL = "[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?";
const DNS_NAME = new RegExp(`^${LABEL}(?:\\.${LABEL})*$`);
const LABEL_WORD = "[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?";

export const text = z.string().min(1, "must not be empty");
export const path = text.refine((value) => !value.includes("\0"), "must not hold a NUL character");
export const port = z.int().min(1, "must be from 1 to 65535").max(65535, "must be from 1 to 65535");
export const seconds = z.number().min(0, "must not be negative").max(3600, "must be at most 3600");
export const timeLimit = z.number().min(1, "must be at least 1").max(3600, "must be at most 3600");

export const name = z
  .string()
  .max(63, "must be at most 63 characters")
  .regex(DNS_NAME, "must be lower-case letters and digits, joined by - or . (Kubernetes allows no other name)");

export const address = z
  .string()
  .refine(isAddress, "must be an IP address, such as 10.20.0.11 or fd00::11")
  .overwrite(canonical);
export const range = z
  .string()
  .overwrite((value) => canonical(value.replace(/\s*,\s*/, ",")))
  .refine((value) => {
    const ranges = rangesOf(value);
    return ranges.every(isRange) && new Set(ranges.map(familyOf)).size === ranges.length;
  }, "must be a range that starts at its first address, such as 10.244.0.0/16; or an IPv4 and an IPv6 one, with a comma");

export const endpoint = z
  .string()
  .overwrite(canonical)
  .refine((value) => {
    const [, plain, bracketed, number = "1"] = /^(?:([^:]+)|\[(.*:.*)\])(?::([1-9]\d*))?$/.exec(value) ?? [];
    const goodHost = plain && !/^[\d.]+$/.test(plain) ? DNS_NAME.test(plain) : isAddress(plain ?? bracketed ?? value);
    return goodHost && Number(number) < 65536;
  }, "must be an address or a lower-case name with an optional port, such as 10.20.0.10:6443 or [fd00::10]:6443");

/** As kubeadm takes it. Unlike in DNS, a label may be of any length. */
export const certificateName = z.string().refine(
  (value) =>
    isIP(value) !== 0 ||
    (value.length <= 253 &&
      value
        .replace(/^\*\./, "")
        .split(".")
        .every((label) => /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/i.test(label))),
  "must be an IP address or a DNS name, with no port, such as api.site.example or *.site.example",
);

/** A full release number. A leading `v` is accepted and dropped. */
export function version(example: string): z.ZodType<string, string> {
  const message = `must be a full version, such as ${example}`;
  return z
    .string({ error: ({ input }) => (input === undefined ? undefined : message) })
    .regex(/^v?(0|[1-9]\d{0,3})(\.(0|[1-9]\d{0,3})){2}$/, message)
    .overwrite((value) => value.replace(/^v/, ""));
}

function reference(complete: (value: string) => string): z.ZodString {
  return z.string().superRefine((value, context) => {
    try {
      parseReference(complete(value));
    } catch (error) {
      context.addIssue({ code: "custom", message: `is not a valid image name: ${messageOf(error)}` });
    }
  });
}

export const image = reference((value) => value);
export const repository = reference((value) => `${value}/image`);

/** As an image's full name has it. Any other key would match no image, and the official registry would be asked. */
export const registryHost = z
  .string()
  .refine(
    (value) => isRegistryHost(value) && /^[a-z0-9.-]+(:\d+)?$/.test(value) && value !== "index.docker.io",
    "must be a registry's name as images have it, such as docker.io or registry.k8s.io",
  );

export const siteHost = z
  .string()
  .regex(/^[a-z0-9.-]+(:\d+)?$/, "must be a site's name in lower case, with no https://, such as dl.k8s.io");

export const registryUrl = z.string().refine((value) => {
  if (!/^https?:\/\/[^@?#\s]+$/.test(value) || !URL.canParse(value)) return false;
  const { pathname, hostname } = new URL(value);
  return !hostname.startsWith("[") && /^(\/[a-z0-9][a-z0-9._-]*)*\/?$/.test(pathname);
}, "must be an https:// or http:// address with an optional lower-case path, and no credentials in it");

const PATH_PART = "[a-z0-9]+(?:(?:\\.|__?|-+)[a-z0-9]+)*";
const PATH = `${PATH_PART}(?:/${PATH_PART})*`;

export const mirrorPath = z
  .string()
  .regex(new RegExp(`^(?:${PATH})?$`), "must be a lower-case path with no slash at either end, such as hub/library");
export const mirrorName = z
  .string()
  .regex(
    new RegExp(`^${PATH}(?::\\w[\\w.-]{0,127})?$`),
    "must be a lower-case path with an optional tag, such as web/nginx:1.27",
  );

export const sourcePrefix = z.string().refine((value) => {
  const [host = "", ...parts] = value.split("/");
  return registryHost.safeParse(host).success && (parts.length === 0 || new RegExp(`^${PATH}$`).test(parts.join("/")));
}, "must be the start of an image's full name, such as docker.io or docker.io/library");

export const proxyUrl = z
  .string()
  .refine((value) => /^https?:\/\//.test(value) && URL.canParse(value), "must be an http:// or https:// address");

export const labelKey = z
  .string()
  .regex(new RegExp(`^(?:${LABEL}(?:\\.${LABEL})*/)?${LABEL_WORD}$`), "must be a label key, such as example.com/zone");
export const labelValue = z
  .string()
  .regex(new RegExp(`^(?:${LABEL_WORD})?$`), "must be up to 63 letters and digits, joined by _ . or -");

/** Settings that are handed to another program, which knows their keys. */
export const settings = z.record(z.string(), z.unknown());

/** Unlike other tables, it keeps its known parts in a preview that lacks some. */
export const chartValues = z.record(z.string(), z.unknown());

/** An output of another stack, which its reader checks. */
export const handedOver: z.ZodType = z.record(z.string(), z.unknown());

export const absolutePath = path.refine((value) => value.startsWith("/"), "must start with /");

export const flags = z.record(
  z.string().regex(/^[a-z][a-z0-9.-]*$/, "must be a flag's name without its dashes"),
  z.union([z.string(), z.number(), z.boolean()], "must be a string, a number or a boolean"),
);

/** The fields of a table that has `schema` under any of `keys`. */
export function optionalFor<K extends string, S extends z.ZodType>(
  keys: readonly K[],
  schema: S,
): Record<K, z.ZodOptional<S>> {
  return Object.fromEntries(keys.map((key) => [key, schema.optional()])) as Record<K, z.ZodOptional<S>>;
}
