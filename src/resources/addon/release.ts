import { Failure } from "../../base";
import { DirectApi } from "../../kube/direct-api";
import { loginIn } from "../../kube/kubeconfig";
import { CONFIG_MAPS } from "../../kube/objects";
import type { DriftOptions } from "../../run/options";
import type { Old, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";

export interface ReleaseInputs {
  name: string;
  /** Changes with any of its objects. */
  content: string;
  /** Made if need be, and never removed. */
  namespace?: string;
  access: Partial<DriftOptions> & { adminKubeconfig: string };
}

export interface ReleaseOutputs {
  revision: number;
  event: "install" | "upgrade";
}

/** A ConfigMap of this name records that the add-on was installed completely. */
export const recordOf = (addon: string): string => `airlock-addon-${addon}`;

export async function ensureNamespace(api: DirectApi, name?: string): Promise<void> {
  const refusal = name && (await api.write("create", "/api/v1/namespaces", { metadata: { name } }));
  if (refusal && !refusal.startsWith("AlreadyExists"))
    throw new Failure(`cannot create the namespace ${name}`, refusal);
}

function unchanged({ content }: ReleaseInputs, old?: Old<ReleaseInputs, ReleaseOutputs>): ReleaseOutputs | undefined {
  return old?.inputs.content === content && old.outputs.revision ? (old.outputs as ReleaseOutputs) : undefined;
}

const next = (old?: Old<ReleaseInputs, ReleaseOutputs>): number => (old?.outputs.revision ?? 0) + 1;

/** Counts an add-on's changes, and so decides which of its hooks run. */
export const addonRelease: ResourceType<ReleaseInputs, ReleaseOutputs> = {
  type: TYPES.addonRelease,
  predict: (inputs, old) => unchanged(inputs, old) ?? { revision: next(old), event: old ? "upgrade" : "install" },

  async converge(inputs, _world, { old }) {
    const api = new DirectApi(loginIn(inputs.access.adminKubeconfig));
    await ensureNamespace(api, inputs.namespace);
    const same = unchanged(inputs, old);
    if (same) return same;
    const record = await api.read(`${CONFIG_MAPS}/${recordOf(inputs.name)}`);
    return { revision: next(old), event: record ? "upgrade" : "install" };
  },
};
