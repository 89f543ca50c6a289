import type * as pulumi from "@pulumi/pulumi";
import { fieldOf } from "../../base";
import type { MaskingKeyOutputs } from "../../resources/review/masking-key";
import { TYPES } from "../../resources/tokens";
import type { DriftPolicy } from "../../spec/schema/cluster";
import { type Child, declare } from "./component";
import { perRun } from "./per-run";

/** One for the whole stack, since several components write the same secret to one machine. */
const resource = perRun(
  () =>
    declare(
      TYPES.maskingKey,
      "airlock-masking-key",
      { access: {}, maskingKey: undefined },
      { additionalSecretOutputs: ["maskingKey"] },
    ) as Child<MaskingKeyOutputs>,
);

export const hasReviewer = (drift: DriftPolicy): boolean => fieldOf(drift, "reviewerKey") !== undefined;

/** For the `access` of a resource that writes secrets to machines. */
export function maskingFor(drift: DriftPolicy): { maskingKey?: pulumi.Output<string> } {
  return hasReviewer(drift) ? { maskingKey: resource().maskingKey } : {};
}
