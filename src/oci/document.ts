import type { ZodType } from "zod";
import { DIGEST } from "../base";

export interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
  platform?: { os: string; architecture: string; variant?: string };
  annotations?: Record<string, string>;
}

/** A manifest or an index, as far as Airlock reads it. */
export interface Document {
  mediaType?: string;
  manifests?: Descriptor[];
  config?: Descriptor;
  layers?: Descriptor[] | null;
  annotations?: Record<string, string>;
}

function buildSchema(): ZodType<Document> {
  // Loaded here, since a preview reads no manifest.
  const { z } = require("zod") as typeof import("zod");
  const annotations = z.record(z.string(), z.string()).optional();
  const descriptor = z.looseObject({
    mediaType: z.string(),
    // It becomes a file name and part of a URL, so no other form may pass.
    digest: z.string().regex(DIGEST),
    size: z.int().min(0),
    platform: z.looseObject({ os: z.string(), architecture: z.string(), variant: z.string().optional() }).optional(),
    annotations,
  });
  return z.looseObject({
    schemaVersion: z.literal(2),
    mediaType: z.string().optional(),
    // Go writes an empty list of referrers as null.
    manifests: z.preprocess((list) => list ?? undefined, z.array(descriptor).optional()).optional(),
    config: descriptor.optional(),
    layers: z.array(descriptor).nullish(),
    annotations,
  });
}

let schema: ZodType<Document> | undefined;

export function parseDocument(text: string): Document {
  schema ??= buildSchema();
  return schema.parse(JSON.parse(text));
}
