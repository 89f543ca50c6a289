import { gzipSync } from "node:zlib";
import { differencesOf } from "../../addons/differences";
import { type AddonObject, keyOf, nameOf } from "../../addons/objects";
import { Failure, fingerprint, formatBytes, jsonIn, stringsIn, type Tree } from "../../base";
import { COPY_LABEL, COPY_PARTS, UNCHANGED } from "../../host/reviewer/addon-query";
import { listJson } from "../../kube/objects";
import { Masker } from "../../masking/masker";
import { NotCovered } from "../../run/not-covered";
import type { Observer } from "../../run/run";
import type { LiveObject, ObjectsInputs, ObjectsWorld } from "./inputs";
import { recordOf } from "./release";

// The copy of an add-on's objects from which a control plane answers the reviewer.

const COPY_FORMAT = "1";
/** The most that a Secret can hold. */
const MAX_BYTES = 2 ** 20;

/** The descriptions in a CustomResourceDefinition often look like passwords. */
export function holdsSecret(object: AddonObject, hidden: string[]): boolean {
  if (object.kind === "Secret" || stringsIn(object).some((text) => hidden.includes(text))) return true;
  const selection = { isSecret: () => false, isFreeText: () => true };
  return object.kind !== "CustomResourceDefinition" && new Masker("").mask(object, selection).masks.length > 0;
}

/** The Secret to apply, or why there can be none. */
export function copyOf({ name, access }: ObjectsInputs): Tree | Failure {
  const objects = JSON.parse(access.text) as AddonObject[];
  const parts = COPY_PARTS.flatMap((part): [string, Buffer][] => {
    const items = objects.filter((each) => holdsSecret(each, access.hidden) === (part === "secret"));
    return items.length > 0 ? [[part, gzipSync(listJson(items))]] : [];
  });
  const size = parts.reduce((sum, [, bytes]) => sum + bytes.length, 0);
  if (size > MAX_BYTES)
    return new Failure(
      `the add-on ${name} cannot be reviewed from a baseline`,
      `its objects take ${formatBytes(size)} when compressed, and the limit is 1 MiB`,
      "split it into several add-ons",
    );
  return {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name: recordOf(name), labels: { [COPY_LABEL]: labelOf(name), "airlock.io/format": COPY_FORMAT } },
    data: Object.fromEntries(parts.map(([part, bytes]) => [part, bytes.toString("base64")])),
  };
}

/** A label's value has at most 63 characters. */
const labelOf = fingerprint;

function objectsIn(encoded: string): Map<string, Tree> {
  const printed = jsonIn(Buffer.from(encoded, "base64").toString()) as
    | (AddonObject & { items?: AddonObject[] })
    | undefined;
  const items = printed?.kind === "List" ? (printed.items ?? []) : printed ? [printed] : [];
  return new Map(items.map((each) => [keyOf(each), each]));
}

async function askControlPlanes({ cluster, access }: ObjectsInputs, { run, once }: Observer): Promise<string[]> {
  const { controlPlanes: hosts = [] } = access;
  if (hosts.length === 0)
    throw new NotCovered(
      `${cluster}: its add-ons were not checked`,
      "its control planes belong to another stack",
      "review this stack without --baseline",
    );
  return once(`add-ons ${cluster}`, async () => {
    for (const host of hosts) {
      const [head, ...fields] = (await run.ask(host, "addons").catch(() => undefined))?.split("\0") ?? [];
      if (head === "listed") return fields;
    }
    throw new Failure(`${cluster}: its add-ons were not checked`, "no API server answers", "repair the control planes");
  });
}

/** For a baseline, whose objects have only their names. */
export async function seeByCopy(inputs: ObjectsInputs, look: Observer): Promise<ObjectsWorld> {
  const { cluster, name, access } = inputs;
  const fields = await askControlPlanes(inputs, look);
  const answers = new Map<string, string[]>();
  for (let at = 0; at + 4 < fields.length; at += 5)
    if (fields[at] === labelOf(name)) answers.set(fields[at + 1] ?? "", fields.slice(at + 2, at + 5));
  if (answers.size === 0)
    throw new Failure(
      `${cluster}: the add-on ${name} was not checked`,
      `the cluster has no Secret ${recordOf(name)} with a copy of its objects`,
      "run pulumi up",
    );
  const parsed = new Map(
    [...answers].map(([part, [state, ...lists]]) => [part, { state, lists: lists.map(objectsIn) }]),
  );
  const failures: Failure[] = [];
  const seen = (JSON.parse(access.text) as AddonObject[]).flatMap((object): LiveObject[] => {
    const isHashed = access.withSecrets?.includes(keyOf(object)) === true;
    const { state, lists = [] } = parsed.get(isHashed ? "secret" : "plain") ?? {};
    if (state === UNCHANGED) return [];
    const [live, applied] = lists.map((list) => list.get(keyOf(object)));
    if (live && applied) return [{ object, applied, differences: differencesOf(live, applied), isHashed }];
    if (!live && state === "read") return [{ object, differences: [] }];
    const cause = live ? "the API server refuses to apply it" : "the API server did not give it";
    failures.push(
      new Failure(
        `${cluster}: ${nameOf(object)} of the add-on ${name} was not checked`,
        cause,
        "run pulumi preview, which says more",
      ),
    );
    return [];
  });
  return { seen, failures };
}
