import { X509Certificate } from "node:crypto";
import { isTree, isUnknown, orUndefined, pick, requireFormat, type Tree } from "../base";
import { formatPath, type Path } from "../spec/problems";
import { valueAtPath, withValueAt } from "./differences";
import { type AddonObject, keyOf } from "./objects";

// A chart may make up passwords and certificates each time it renders. Two renderings show where, and the add-on then
// keeps the values that it was installed with.

export interface GeneratedValue {
  /** Names the place, and is the same in every run. */
  id: string;
  /** The object's index in the add-on. */
  object: number;
  /** Enough of the object to find it in the cluster. */
  owner: AddonObject;
  path: Path;
  /** What the first and the second rendering have there. */
  fresh: unknown;
  twin: unknown;
  /** It is in the `data` of a Secret. */
  isEncoded: boolean;
}

/** The values in use, by the id of their place. */
export type KeptValues = Record<string, unknown>;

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
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;
/** Splits a text into separators, at even indexes, and words. A block of PEM is one word. */
const WORDS = /(-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----|[\w+/=-]+)/;

function changesBetween(fresh: unknown, twin: unknown, path: Path): Pick<GeneratedValue, "path" | "fresh" | "twin">[] {
  if (Array.isArray(fresh) && Array.isArray(twin) && fresh.length === twin.length)
    return fresh.flatMap((item, index) => changesBetween(item, twin[index], [...path, index]));
  if (isTree(fresh) && isTree(twin) && `${Object.keys(fresh)}` === `${Object.keys(twin)}`)
    return Object.keys(fresh).flatMap((key) => changesBetween(fresh[key], twin[key], [...path, key]));
  return fresh === twin ? [] : [{ path, fresh, twin }];
}

export const isName = ({ path }: GeneratedValue): boolean => `${path}` === "metadata,name";

/** Undefined if the two renderings do not even have the same objects. */
export function generatedIn(objects: AddonObject[], twins: AddonObject[]): GeneratedValue[] | undefined {
  if (`${objects.map(({ kind }) => kind)}` !== `${twins.map(({ kind }) => kind)}`) return undefined;
  const unnamed = new Map<string, number>();
  return objects.flatMap((each, object) => {
    const isNamed = each.metadata.name === twins[object]?.metadata.name;
    if (!isNamed) unnamed.set(each.kind, (unnamed.get(each.kind) ?? 0) + 1);
    const key = isNamed ? keyOf(each) : `${each.kind} #${unnamed.get(each.kind)}`;
    const { apiVersion, kind, metadata } = each;
    const owner = { apiVersion, kind, metadata: pick(metadata, "name", "namespace") };
    return changesBetween(each, twins[object], []).map((change) => ({
      ...change,
      ...{ id: `${key} ${formatPath(change.path)}`, object, owner },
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

const decoded = (text: string): string => Buffer.from(text, "base64").toString("latin1");

/** The value with any Base64 in it decoded, as in a Secret, a `caBundle` or a kubeconfig. */
function pemIn(value: unknown): string {
  if (typeof value !== "string") return "";
  const opened = (text: string): string => text.replace(/[A-Za-z0-9+/]{100,}={0,2}/g, decoded);
  const text = opened(opened(value));
  return text.includes("-----BEGIN ") ? text : "";
}

function certificatesIn(value: unknown): X509Certificate[] {
  return (pemIn(value).match(CERTIFICATE) ?? []).flatMap((pem) => orUndefined(() => new X509Certificate(pem)) ?? []);
}

/** The end of the first certificate that is due to be made again. */
export function expiryIn(kept: KeptValues, now: number): Date | undefined {
  const due = Object.values(kept)
    .flatMap(certificatesIn)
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
    withPem.some(({ id, fresh }) => !pemIn(old[id]) || namesIn(old[id]) !== namesIn(fresh))
  );
}

/** Each word is known by the text before it, and by how often that has come before. */
function byContext(pieces: string[]): string[] {
  const counts = new Map<string, number>();
  return pieces.map((_piece, index) => {
    const before = pieces.slice(Math.max(0, index - 2), index).join("");
    counts.set(before, (counts.get(before) ?? 0) + 1);
    return `${counts.get(before)} ${before}`;
  });
}

/** The fresh text, with the made-up parts of the old one. So a config file gets a new setting and keeps its password. */
function carryOver(old: string, fresh: string, twin: string, keepsPem: boolean): string {
  const [was, is, other] = [old, fresh, twin].map((text) => text.split(WORDS)) as [string[], string[], string[]];
  const isAligned = is.length === other.length && is.every((piece, index) => index % 2 || piece === other[index]);
  if (!isAligned) {
    const [oldLines, twinLines] = [old, twin].map((text) => new Set(text.split("\n"))) as [Set<string>, Set<string>];
    const fits = fresh.split("\n").every((line) => !twinLines.has(line) || oldLines.has(line));
    return fits && (keepsPem || !pemIn(fresh)) ? old : fresh;
  }
  const hasFixedWord = is.some((piece, index) => index % 2 && piece === other[index]);
  if (!hasFixedWord && !pemIn(fresh)) return old;
  const known = new Map(byContext(was).map((context, index) => [context, index]));
  const contexts = byContext(is);
  let last = 0;
  const pieces = is.map((piece, index) => {
    if (piece === other[index]) return piece;
    // A made-up word right after another has no context of its own.
    last = index > 2 && is[index - 2] !== other[index - 2] ? last + 2 : (known.get(contexts[index] ?? "") ?? NaN);
    return keepsPem || !pemIn(piece) ? (was[last] ?? piece) : piece;
  });
  return pieces.join("");
}

/** A checksum in a pod's annotations is there to restart the pod. */
const restartsPods = ({ path }: GeneratedValue): boolean => path.join(".").includes("template.metadata.annotations.");

/** The values for a changed add-on, or for one whose certificates are due. `old` are those in use. */
export function nextValues(generated: GeneratedValue[], old: KeptValues, now: number): KeptValues {
  const keepsPem = !needsNewCertificates(generated, old, now);
  const valueFor = (place: GeneratedValue): unknown => {
    const { id, fresh, twin, isEncoded } = place;
    const was = old[id];
    if (was === undefined || restartsPods(place)) return fresh;
    if (typeof was !== "string" || typeof fresh !== "string" || typeof twin !== "string") return was;
    if (!isEncoded) return carryOver(was, fresh, twin, keepsPem);
    return Buffer.from(carryOver(decoded(was), decoded(fresh), decoded(twin), keepsPem), "latin1").toString("base64");
  };
  return Object.fromEntries(generated.map((place) => [place.id, valueFor(place)]));
}

/** What an object in the cluster has at a place. The API server moves a Secret's `stringData` into its `data`. */
export function liveValue(live: Tree, { path }: GeneratedValue): unknown {
  if (live.kind !== "Secret" || path[0] !== "stringData") return valueAtPath(live, path);
  const stored = valueAtPath(live, ["data", ...path.slice(1)]);
  return typeof stored === "string" ? Buffer.from(stored, "base64").toString() : undefined;
}
