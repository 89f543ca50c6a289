import { differencesOf } from "../../addons/differences";
import { type AddonObject, keyOf, nameOf } from "../../addons/objects";
import { withValueAt } from "../../addons/paths";
import { FIELD_MANAGER } from "../../addons/stages";
import { Failure, fingerprint, inParallel, stringsIn, type Tree } from "../../base";
import { differs, type Finding, finding, unheld } from "../../drift";
import { HIDDEN } from "../../files/redact";
import { MISSING } from "../../files/settings";
import { DirectApi } from "../../kube/direct-api";
import { loginIn } from "../../kube/kubeconfig";
import { CONFIG_MAPS, SECRETS } from "../../kube/objects";
import type { Observer } from "../../run/run";
import { formatPath } from "../../spec/problems";
import type { NoOutputs, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";
import { copyOf, seeByCopy } from "./copy";
import type { LiveObject, ObjectsInputs, ObjectsWorld } from "./inputs";
import { pathOf } from "./paths";
import { ensureNamespace, recordOf } from "./release";

const PARALLEL_REQUESTS = 8;
const MANAGED = `fieldManager=${FIELD_MANAGER}`;

const apiOf = ({ access }: ObjectsInputs): DirectApi => new DirectApi(loginIn(access.adminKubeconfig));

function apply(api: DirectApi, path: string, object: object, more: string = ""): Promise<Tree> {
  return api.ask("PATCH", `${path}?${MANAGED}&force=true${more}`, object, "apply-patch+yaml");
}

/** The server says what an apply would change, so its defaults and other owners' fields are no drift. */
async function see(api: DirectApi, object: AddonObject, once: Observer["once"]): Promise<LiveObject> {
  const path = await pathOf(api, object, once);
  const live = path && (await api.read<Tree>(path));
  if (!live) return { object, differences: [] };
  const applied = await apply(api, path, object, "&dryRun=All");
  const lasting = differencesOf(live, applied).map(({ path: place }) => formatPath(place));
  if (lasting.length === 0) return { object, applied, differences: [] };
  // A controller may have written between the two.
  const now = (await api.read<Tree>(path)) ?? live;
  const differences = differencesOf(now, applied).filter((each) => lasting.includes(formatPath(each.path)));
  return { object, applied, differences };
}

function compareOne(
  { cluster: node, name, access }: ObjectsInputs,
  { object, applied, differences, isHashed }: LiveObject,
): Finding[] {
  const target = { kind: "addonObject", addon: name, name: nameOf(object) } as const;
  if (!applied) return differs({ node, target, wanted: "present" });
  return differences.map(({ path, found, wanted }) => {
    // Hidden here, since redaction would miss a secret that a message has truncated or escaped.
    const isHidden =
      isHashed || object.kind === "Secret" || stringsIn([found, wanted]).some((text) => access.hidden.includes(text));
    const shown = (value: unknown): string =>
      value === undefined ? MISSING : isHidden ? HIDDEN : typeof value === "string" ? value : JSON.stringify(value);
    return finding({
      ...{ node, target: { ...target, setting: formatPath(path) }, found: shown(found), wanted: shown(wanted) },
      disturbs: path[0] === "spec" && path[1] === "template" ? "pod restart" : "nothing",
    });
  });
}

const copyPath = ({ name }: ObjectsInputs): string => `${SECRETS}/${recordOf(name)}`;

function lackingCopy(inputs: ObjectsInputs): Finding[] {
  const target = { kind: "systemObject", name: `Secret/${recordOf(inputs.name)}` } as const;
  return copyOf(inputs) instanceof Failure ? [] : differs({ node: inputs.cluster, target, wanted: "present" });
}

/** An add-on's objects as they are in the cluster. The Kubernetes provider makes them, and looks only in a refresh. */
export const addonObjects: ResourceType<ObjectsInputs, NoOutputs, ObjectsWorld> = {
  type: TYPES.addonObjects,
  scope: ({ cluster, name }) => ({ rows: { cluster }, names: [["add-on", cluster, name]] }),

  async observe(inputs, look, isNew) {
    if (look.run.options.isBaseline)
      return seeByCopy(inputs, look).then((world) => ({ ...world, unseen: world.failures }));
    const api = apiOf(inputs);
    await look.once(`ready ${api.name}`, () => api.requireReady());
    // Old inputs come with the newest objects, and one that the program has changed is no drift.
    const objects = (JSON.parse(inputs.access.text) as AddonObject[]).filter(
      (object) => inputs.objects[keyOf(object)] === fingerprint(object),
    );
    const seen: LiveObject[] = [];
    const failures: Failure[] = [];
    await inParallel(objects.entries(), PARALLEL_REQUESTS, async ([index, object]) => {
      try {
        seen[index] = await see(api, object, look.once);
      } catch (error) {
        if (!(error instanceof Failure)) throw error;
        // The server's answer may quote a Secret.
        failures.push(object.kind === "Secret" ? new Failure(error.what) : error);
      }
    });
    const hasCopy = inputs.isReviewed && (await api.read(copyPath(inputs))) !== undefined;
    return { seen: seen.filter(Boolean), failures, hasCopy, unseen: isNew ? [] : failures };
  },

  compare: (inputs, { seen, hasCopy }) => ({
    findings: [...seen.flatMap((each) => compareOne(inputs, each)), ...(hasCopy === false ? lackingCopy(inputs) : [])],
  }),

  async converge(inputs, { seen, failures }, step) {
    const api = apiOf(inputs);
    for (const failure of failures) step.warn(`Not checked. ${failure.message}`);
    for (const each of seen) {
      const findings = step.applyPolicy(compareOne(inputs, each));
      if (unheld(findings).length === 0) continue;
      const path = await pathOf(api, each.object, (_key, read) => read());
      if (!path)
        throw new Failure(
          `${inputs.cluster}: cannot put ${nameOf(each.object)} back`,
          "the cluster does not serve its kind",
          "run pulumi up again",
        );
      if (!each.applied) await ensureNamespace(api, inputs.namespace);
      const held = each.differences.filter((_, index) => findings[index]?.held);
      const repaired = held.reduce(
        (object, { path: place, found }) => withValueAt(object, place, found) as Tree,
        each.applied ?? {},
      );
      await (held.length > 0 ? api.ask("PUT", `${path}?${MANAGED}`, repaired) : apply(api, path, each.object));
    }
    const metadata = { name: recordOf(inputs.name) };
    await apply(api, `${CONFIG_MAPS}/${metadata.name}`, { apiVersion: "v1", kind: "ConfigMap", metadata });
    const copy = inputs.isReviewed && copyOf(inputs);
    if (copy instanceof Failure) step.warn(copy.message);
    if (copy && !(copy instanceof Failure)) await apply(api, copyPath(inputs), copy);
    else if (step.old?.inputs.isReviewed) await api.remove(copyPath(inputs));
    return {};
  },

  async remove(inputs, step) {
    if (step.run.roster.has("add-on", inputs.cluster, inputs.name)) return;
    const records = {
      ConfigMap: `${CONFIG_MAPS}/${recordOf(inputs.name)}`,
      ...(inputs.isReviewed && { Secret: copyPath(inputs) }),
    };
    for (const [kind, path] of Object.entries(records))
      await apiOf(inputs)
        .remove(path)
        .catch((error: Error) =>
          step.warn(`The add-on's ${kind} ${recordOf(inputs.name)} was not deleted. ${error.message}`),
        );
  },
};
