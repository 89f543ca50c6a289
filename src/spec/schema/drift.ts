import { z } from "zod";
import { DISRUPTION_LIMITS, HOST_CHECKS } from "../names";
import * as v from "./values";

const acceptedSchema = z.strictObject({
  /** As preview prints it, before the colon. `*` stands for any text. */
  node: v.text.default("*"),
  /** As preview prints it, after the colon. `*` stands for any text. */
  subject: v.text,
  /** Accepts this value alone. */
  found: z.union([z.string(), z.number(), z.boolean()], "must be the value that preview prints").optional(),
  /** For those who read the spec later. */
  reason: v.text.optional(),
});

export const driftSchema = z.strictObject({
  /** `false` keeps a preview from looking at any machine. */
  live: z.boolean().default(true),
  /** Repairs that disturb more are deferred, and changes that do are refused. */
  maxDisruption: z.enum(DISRUPTION_LIMITS).default("drain"),
  /** Findings that are neither shown in preview nor repaired. */
  accept: z.array(acceptedSchema).default([]),
  /** The public key of a login that may run the survey and nothing else. */
  reviewerKey: z
    .string()
    .trim()
    .regex(/^[\w@.-]+ AAAA[\w+/=]+( .*)?$/, "must be one public key, such as ssh-ed25519 AAAA...")
    .optional(),
});

export const driftFields = {
  /** What is looked at, and what may be repaired. */
  drift: driftSchema.prefault({}),
  /** Airlock's own checks of hosts to waive, by name. */
  ignoreHostChecks: z.array(z.enum(HOST_CHECKS)).default([]),
  /** Makes a host that cannot be looked at an error in preview, not a warning. */
  strict: z.boolean().default(false),
  /** Takes over machines that another stack has stamped, or a cluster that plain kubeadm has built. */
  adopt: z.boolean().default(false),
  /** The addresses of machines that are gone for good, and may leave the spec without being reached. */
  forgetHosts: z.array(v.address).default([]),
};
