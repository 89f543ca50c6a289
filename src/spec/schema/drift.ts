import { z } from "zod";
import { DISRUPTION_LIMITS, HOST_CHECKS } from "../names";
import * as v from "./values";

const acceptedSchema = z.strictObject({
  /** The node that the finding is about, as the preview prints it before the colon. `*` matches any text. */
  node: v.text.default("*"),
  /** What differs, as the preview prints it after the node's name and the colon. `*` matches any text. */
  subject: v.text,
  /** Accepts the finding only while it has this value. By default any value is accepted. */
  found: z.union([z.string(), z.number(), z.boolean()], "must be the value that preview prints").optional(),
  /** Why the finding is accepted. It is a note for people who read the spec. */
  reason: v.text.optional(),
});

export const driftSchema = z.strictObject({
  /**
   * Whether `pulumi preview` connects to the machines to look for drift. Set it to `false` to work away from the site.
   */
  live: z.boolean().default(true),
  /**
   * The most disruptive action that `pulumi up` may take. A repair that needs more is deferred. A change in your
   * program that needs more is refused.
   */
  maxDisruption: z.enum(DISRUPTION_LIMITS).default("drain"),
  /** Drift to leave as it is. An accepted finding is neither shown in the preview nor repaired. */
  accept: z.array(acceptedSchema).default([]),
  /**
   * An SSH public key for scheduled drift checks. Airlock adds the user `airlock-review` to every machine, and this key
   * can only run Airlock's read-only inspection script. That script prints a placeholder for each secret.
   */
  reviewerKey: z
    .string()
    .trim()
    .regex(/^[\w@.-]+ AAAA[\w+/=]+( .*)?$/, "must be one public key, such as ssh-ed25519 AAAA...")
    .optional(),
});

export const driftFields = {
  /** How Airlock checks for drift (changes made outside Pulumi), and which repairs it may make. */
  drift: driftSchema.prefault({}),
  /** The names of Airlock's host checks (its preflight checks) to ignore. */
  ignoreHostChecks: z.array(z.enum(HOST_CHECKS)).default([]),
  /** Fails the preview if a machine or a service cannot be checked. By default that is only a warning. */
  strict: z.boolean().default(false),
  /** Lets this stack take over a cluster that was built with plain kubeadm, or machines that another stack manages. */
  adopt: z.boolean().default(false),
  /**
   * The IP addresses of machines that are gone for good. Airlock removes them from the stack without connecting to
   * them.
   */
  forgetHosts: z.array(v.address).default([]),
};
