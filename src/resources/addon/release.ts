import {
  expiryIn,
  formatKept,
  type GeneratedValue,
  type KeptValues,
  liveValue,
  nextValues,
  parseKept,
} from "../../addons/generated";
import type { AddonObject } from "../../addons/objects";
import { Failure, isUnknown, memo, type Tree } from "../../base";
import { finding } from "../../drift";
import { DirectApi } from "../../kube/direct-api";
import { loginIn } from "../../kube/kubeconfig";
import { CONFIG_MAPS } from "../../kube/objects";
import type { DriftOptions } from "../../run/options";
import type { Old, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";
import { pathOf } from "./paths";

export interface ReleaseInputs {
  name: string;
  /** Changes with any of its objects. */
  content: string;
  /** Made if need be, and never removed. */
  namespace?: string;
  /** `generated` has, as JSON, what the chart has made up in this run. */
  access: Partial<DriftOptions> & {
    adminKubeconfig: string;
    cluster?: string;
    generated?: string;
    hooks?: AddonObject[];
  };
}

export interface ReleaseOutputs {
  revision: number;
  event: "install" | "upgrade";
  /** The made-up values that are in use, as JSON. */
  kept?: string;
}

/** A ConfigMap of this name records that the add-on was installed completely. */
export const recordOf = (addon: string): string => `airlock-addon-${addon}`;

export async function ensureNamespace(api: DirectApi, name?: string): Promise<void> {
  const refusal = name && (await api.write("create", "/api/v1/namespaces", { metadata: { name } }));
  if (refusal && !refusal.startsWith("AlreadyExists"))
    throw new Failure(`cannot create the namespace ${name}`, refusal);
}

type Before = Old<ReleaseInputs, ReleaseOutputs> | undefined;

const keptIn = (old: Before): KeptValues => parseKept(old?.outputs.kept);

function placesIn({ access }: ReleaseInputs): GeneratedValue[] {
  return access.generated && !isUnknown(access.generated) ? JSON.parse(access.generated) : [];
}

function unchanged({ content }: ReleaseInputs, old: Before): ReleaseOutputs | undefined {
  const isSame = old?.inputs.content === content && old.outputs.revision && !expiryIn(keptIn(old), Date.now());
  return isSame ? (old.outputs as ReleaseOutputs) : undefined;
}

function next(inputs: ReleaseInputs, old: Before, inUse: KeptValues): Omit<ReleaseOutputs, "event"> {
  const places = placesIn(inputs);
  const kept = places.length > 0 && formatKept(nextValues(places, inUse, Date.now()));
  return { revision: (old?.outputs.revision ?? 0) + 1, ...(kept && { kept }) };
}

/** For the values that the state lacks, as when it is lost. A new password would then lock the add-on out of its own data. */
async function valuesInCluster(api: DirectApi, places: GeneratedValue[]): Promise<KeptValues> {
  const values: KeptValues = {};
  const answers = new Map<string, Promise<unknown>>();
  const once = <T>(key: string, read: () => Promise<T>): Promise<T> => memo(answers, key, read) as Promise<T>;
  for (const place of places) {
    const path = await pathOf(api, place.owner, once);
    const live = path && (await once(path, () => api.read<Tree>(path)));
    if (live) values[place.id] = liveValue(live, place);
  }
  return values;
}

/** With the state lost, Pulumi would create each hook's Job over the finished one, which cannot change. */
async function removeHooks(api: DirectApi, hooks: AddonObject[]): Promise<void> {
  for (const hook of hooks) {
    const path = await pathOf(api, hook, (_key, read) => read());
    if (path) await api.remove(`${path}?propagationPolicy=Background`);
  }
}

/** Counts an add-on's changes, and so decides which of its hooks run. It also keeps what the chart has made up. */
export const addonRelease: ResourceType<ReleaseInputs, ReleaseOutputs> = {
  type: TYPES.addonRelease,
  secretOutputs: ["kept"],

  diff({ name, access: { cluster: node = name } }, old) {
    const end = expiryIn(keptIn(old), Date.now())?.toISOString().slice(0, 10);
    if (!end) return {};
    const target = { kind: "certificate", name: `of the add-on ${name}` } as const;
    return {
      renewals: [finding({ node, target, found: `ends on ${end}`, wanted: "renewed", disturbs: "pod restart" })],
    };
  },

  predict: (inputs, old) =>
    unchanged(inputs, old) ?? { ...next(inputs, old, keptIn(old)), event: old ? "upgrade" : "install" },

  async converge(inputs, _world, { old }) {
    const api = new DirectApi(loginIn(inputs.access.adminKubeconfig));
    await ensureNamespace(api, inputs.namespace);
    const same = unchanged(inputs, old);
    if (same) return same;
    const record = await api.read(`${CONFIG_MAPS}/${recordOf(inputs.name)}`);
    if (record && !old) await removeHooks(api, inputs.access.hooks ?? []);
    const kept = keptIn(old);
    const live = await valuesInCluster(
      api,
      placesIn(inputs).filter(({ id }) => !(id in kept)),
    );
    return { ...next(inputs, old, { ...live, ...kept }), event: record ? "upgrade" : "install" };
  },
};
