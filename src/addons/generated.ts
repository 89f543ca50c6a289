import type { X509Certificate } from "node:crypto";
import { certificateIn, groupBy, isTree, isUnknown, PEM_CERTIFICATE, requireFormat, type Tree, valueAt } from "../base";
import { formatPath, type Path } from "../spec/problems";
import { BCRYPT, decoded, partsIn, partsOf, pemIn, piecesOf } from "./generated-text";
import { type AddonObject, identityOf, keyOf } from "./objects";
import { withValueAt } from "./paths";

// A chart may make up passwords and certificates each time it renders. Two renderings show where, and the add-on then
// keeps the values that it was installed with.

export interface GeneratedValue {
  /** Names the place, and is the same in every run. */
  id: string;
  /** The object's index in the add-on. */
  object: number;
  owner: AddonObject;
  path: Path;
  /** The path, with the items of lists by their names where they have any. */
  route: Path;
  /** What the first and the second rendering have there. */
  fresh: unknown;
  twin: unknown;
  /** It is in the `data` of a Secret. */
  isEncoded: boolean;
}

/** The values in use, by the id of their place. `parts` are the made-up parts of a text. */
export type KeptValues = Record<string, { value: unknown; parts?: string[] } | undefined>;

const KEPT_FORMAT = 1;

export const formatKept = (values: KeptValues): string => JSON.stringify({ format: KEPT_FORMAT, values });

export function parseKept(text: string | undefined): KeptValues {
  if (!text || isUnknown(text)) return {};
  const { format, values } = JSON.parse(text);
  requireFormat("the generated values of an add-on in the stack's state", format, KEPT_FORMAT);
  return values;
}

/** A certificate is made again in the last third of its life, or this long before its end if that is later. */
const RENEW_WITHIN_MS = 30 * 86_400_000;

/** Names each item of a list as a variable or a flag is named, so that it is found when the list has grown. */
function stepsOf(list: unknown[]): Path {
  const names = list.map((item) =>
    typeof item === "string" ? /^--?[\w.-]+=/.exec(item)?.[0] : valueAt(item, ["name"]),
  );
  const counts = groupBy(names, (name) => name);
  return names.map((name, index) => {
    const flag = list[index - 1];
    if (typeof name === "string") return counts.get(name)?.length === 1 ? name : index;
    return typeof flag === "string" && /^--[\w.-]+$/.test(flag) && list.indexOf(flag) === index - 1 ? flag : index;
  });
}

type Change = Pick<GeneratedValue, "path" | "route" | "fresh" | "twin">;

function changesBetween(fresh: unknown, twin: unknown, path: Path, route: Path): Change[] {
  if (Array.isArray(fresh) && Array.isArray(twin) && fresh.length === twin.length) {
    const [steps, others] = [stepsOf(fresh), stepsOf(twin)];
    const stepAt = (index: number): string | number =>
      steps[index] === others[index] ? (steps[index] ?? index) : index;
    return fresh.flatMap((item, index) =>
      changesBetween(item, twin[index], [...path, index], [...route, stepAt(index)]),
    );
  }
  if (isTree(fresh) && isTree(twin) && `${Object.keys(fresh)}` === `${Object.keys(twin)}`)
    return Object.keys(fresh).flatMap((key) => changesBetween(fresh[key], twin[key], [...path, key], [...route, key]));
  return fresh === twin ? [] : [{ path, route, fresh, twin }];
}

export const isName = ({ path }: GeneratedValue): boolean => `${path}` === "metadata,name";

/** Undefined if the two renderings do not even have the same objects. */
export function generatedIn(
  objects: AddonObject[],
  twins: AddonObject[],
  namespace?: string,
): GeneratedValue[] | undefined {
  if (`${objects.map(({ kind }) => kind)}` !== `${twins.map(({ kind }) => kind)}`) return undefined;
  const unnamed = new Map<string, number>();
  return objects.flatMap((each, object) => {
    const isNamed = each.metadata.name === twins[object]?.metadata.name;
    if (!isNamed) unnamed.set(each.kind, (unnamed.get(each.kind) ?? 0) + 1);
    // Without the add-on's own namespace, so that the values move with it.
    const placeless =
      each.metadata.namespace === namespace ? { ...each, metadata: { name: each.metadata.name } } : each;
    const key = isNamed ? keyOf(placeless) : `${each.kind} #${unnamed.get(each.kind)}`;
    const owner = identityOf(each);
    return changesBetween(each, twins[object], [], []).map((change) => ({
      ...change,
      ...{ id: `${key} ${formatPath(change.route)}`, object, owner },
      isEncoded: each.kind === "Secret" && change.path[0] === "data",
    }));
  });
}

export function withValues(
  objects: AddonObject[],
  generated: GeneratedValue[],
  valueFor: (place: GeneratedValue) => unknown,
): AddonObject[] {
  const result = [...objects];
  for (const place of generated)
    result[place.object] = withValueAt(result[place.object], place.path, valueFor(place)) as AddonObject;
  return result;
}

function certificatesIn(value: unknown): X509Certificate[] {
  return (pemIn(value).match(PEM_CERTIFICATE) ?? []).flatMap((pem) => certificateIn(pem) ?? []);
}

/** The end of the first certificate that is due to be made again. */
export function expiryIn(kept: KeptValues, now: number): Date | undefined {
  const due = Object.values(kept)
    .flatMap((each) => certificatesIn(each?.value))
    .map(({ validFrom, validTo }) => ({ from: Date.parse(validFrom), to: Date.parse(validTo) }))
    .filter(({ from, to }) => to - now < Math.min(RENEW_WITHIN_MS, (to - from) / 3));
  return due.length > 0 ? new Date(Math.min(...due.map(({ to }) => to))) : undefined;
}

/** Certificates and keys fit only each other, so they are kept or replaced together. */
function needsNewCertificates(generated: GeneratedValue[], old: KeptValues, now: number): boolean {
  const namesIn = (value: unknown): string =>
    `${certificatesIn(value).map(({ subject, subjectAltName }) => [subject, subjectAltName])}`;
  const withPem = generated.filter(({ fresh }) => pemIn(fresh));
  return (
    expiryIn(Object.fromEntries(withPem.map(({ id }) => [id, old[id]])), now) !== undefined ||
    withPem.some(({ id, fresh }) => !pemIn(old[id]?.value) || namesIn(old[id]?.value) !== namesIn(fresh))
  );
}

/** A checksum in a pod's annotations is there to restart the pod. */
const restartsPods = ({ path }: GeneratedValue): boolean => path.join(".").includes("template.metadata.annotations.");

/** A hash differs each time even if its password is the user's, and must then follow a change of that password. */
function isHashOfUsersPassword(part: string, madeUp: string[]): boolean {
  const [hash] = BCRYPT.exec(part) ?? [];
  if (!hash) return false;
  // Loaded here, since few charts make a hash.
  const { compareSync } = require("bcryptjs") as typeof import("bcryptjs");
  return !madeUp.some((each) => each.length <= 72 && !BCRYPT.test(each) && compareSync(each, hash));
}

/** The values for a changed add-on, or for one whose certificates are due. `old` are those in use. */
export function nextValues(generated: GeneratedValue[], old: KeptValues, now: number): KeptValues {
  const keepsPem = !needsNewCertificates(generated, old, now);
  const texts = generated.flatMap((place) => {
    const open = (text: unknown): string => (place.isEncoded ? decoded(`${text}`) : `${text}`);
    if (typeof place.fresh !== "string" || restartsPods(place)) return [];
    const [pieces, was] = [piecesOf(open(place.fresh), open(place.twin)), old[place.id]];
    const stored = was?.parts?.length === partsOf(pieces).length ? was.parts : undefined;
    return [{ place, pieces, oldParts: was && (partsIn(open(was.value), pieces) ?? stored) }];
  });
  // By the fresh part, so that a password which stands in several places stays one, even in a place that is new.
  const inUse = new Map<string, string>();
  const madeUp = [...new Set(texts.flatMap(({ pieces }) => partsOf(pieces)))];
  for (const { pieces, oldParts = [] } of texts.toSorted((a, b) => a.pieces.join("").length - b.pieces.join("").length))
    for (const [index, part] of partsOf(pieces).entries()) {
      const was = oldParts[index];
      if (was === undefined || inUse.has(part)) continue;
      if (pemIn(part) ? keepsPem : !isHashOfUsersPassword(part, madeUp)) inUse.set(part, was);
    }
  const next: KeptValues = {};
  for (const place of generated)
    next[place.id] = { value: restartsPods(place) ? place.fresh : (old[place.id]?.value ?? place.fresh) };
  for (const { place, pieces } of texts) {
    const kept = pieces.map((piece, index) => (index % 2 ? (inUse.get(piece) ?? piece) : piece));
    const text = kept.join("");
    next[place.id] = {
      value: place.isEncoded ? Buffer.from(text, "latin1").toString("base64") : text,
      parts: partsOf(kept),
    };
  }
  return next;
}

/** What an object in the cluster has at a place. The API server moves a Secret's `stringData` into its `data`. */
export function liveValue(live: Tree, { route }: GeneratedValue): KeptValues[string] {
  const isMoved = live.kind === "Secret" && route[0] === "stringData";
  const value = (isMoved ? ["data", ...route.slice(1)] : route).reduce<unknown>(
    (inner, step) => (Array.isArray(inner) ? inner[stepsOf(inner).indexOf(step)] : valueAt(inner, [`${step}`])),
    live,
  );
  if (value === undefined) return undefined;
  return { value: isMoved ? Buffer.from(`${value}`, "base64").toString() : value };
}
