import { randomBytes } from "node:crypto";
import { UNKNOWN } from "../../base";
import type { Inputs, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";

export interface MaskingKeyOutputs {
  maskingKey: string;
}

/** The key from which a stack's placeholders are made. It stays in the state: no host and no baseline has it. */
export const maskingKey: ResourceType<Inputs, MaskingKeyOutputs> = {
  type: TYPES.maskingKey,
  secretOutputs: ["maskingKey"],
  predict: (_inputs, old) => ({ maskingKey: old?.outputs.maskingKey ?? UNKNOWN }),
  converge: async (_inputs, _world, { old }) => ({
    maskingKey: old?.outputs.maskingKey ?? randomBytes(32).toString("hex"),
  }),
};
