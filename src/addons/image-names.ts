import { isRegistryHost, orUndefined, parseReference, type Reference } from "../base";

// Whether a word is the name of an image, judged by its shape and by its label: the key, flag or variable that it is under.

export type Certainty = "sure" | "doubtful";

/** What separates the words of a text. Braces, `$`, `*` and `%` do not, so a template or a pattern is never a valid name. */
export const WORD = /[^\s"'`,;=()[\]<>|\\]+/g;

const REGISTRY =
  /^((registry|docker|cr|ecr|images?|harbor|oci|containers?)[.-]|(quay|ghcr|gcr|nvcr|icr)\.io$|mcr\.|public\.ecr\.)|\.(gcr\.io|pkg\.dev|azurecr\.io)$|\.dkr\.ecr\./;
const VERSION = /^(v?\d|(latest|stable|main|master|edge|nightly)\b)/;
/** Beside `image` in a label, these say that the value is something else about the image. */
const ABOUT_IMAGES =
  /^(pull|policy|secrets?|prefix|suffix|path|dir|folder|file|url|format|type|size|tags?|version|digest|sha|registry|repo|repository|addr|address|host|endpoint|port|id|variant|family|enabled)$/;
/** Under these, a name says which images a rule applies to, or is part of a text for people. */
const NEVER_PULLED =
  /^(match|exclude|excluded|pattern|patterns|regex|validate|validations|deny|denied|allow|allowed|allowlist|whitelist|blocked|exempt|exemptions|ignore|ignored|skip|trusted|verify|conditions|preconditions|description|message|summary|example|readme|status)$/;

/** `RELATED_IMAGE_AGENT`, `--agent-image` and `agentImage` all have the words `agent` and `image`. */
export function wordsOf(label: string): string[] {
  return label
    .replace(/([a-z\d])([A-Z])/g, "$1 $2")
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .filter(Boolean);
}

const isImageWord = (word: string): boolean => /images?$|^img$/.test(word);

export function saysImage(label: string): boolean {
  const words = wordsOf(label);
  const at = words.findLastIndex(isImageWord);
  const isRelated = words[0] === "related";
  return at >= 0 && (isRelated || !words.slice(at + 1).some((word) => ABOUT_IMAGES.test(word)));
}

/** Whether a key such as `match` or `allowedImages` holds names that nothing pulls. */
export function isNeverPulled(label: string): boolean {
  const words = wordsOf(label);
  const own = words.filter((word) => !isImageWord(word) && word !== "any");
  return own.length === 1 && NEVER_PULLED.test(own[0] ?? "");
}

export const hasRegistry = (name: string): boolean => name.includes("/") && isRegistryHost(name.split("/")[0] ?? "");
export const hasVersion = (name: string): boolean => /[:@][^/]*$/.test(name);
export const referenceIfAny = (name: string): Reference | undefined => orUndefined(() => parseReference(name));

/** Whether a name starts with a host that is known, or named, as a registry. `own` are those of the add-on's pods. */
export function isAtRegistry(name: string, own: Set<string>): boolean {
  const [host = ""] = name.split("/");
  return hasRegistry(name) && (REGISTRY.test(host) || own.has(host));
}

interface Context {
  /** Its label says that it is an image. */
  isLabelled: boolean;
  /** It is the whole of a value, and not a word among others. */
  isAlone: boolean;
  registries: Set<string>;
}

/** Undefined for a word that is no image. */
export function judge(word: string, { isLabelled, isAlone, registries }: Context): Certainty | undefined {
  const hasPath = word.includes("/");
  if (!hasVersion(word)) {
    // `latest` is rarely meant: more often a program adds the tag.
    const isFile = /^\.|\.[a-z\d]{2,5}$/.test(word);
    return isLabelled && isAlone && hasPath && !isFile && referenceIfAny(word) ? "doubtful" : undefined;
  }
  const { path, tag = "", digest } = referenceIfAny(word) ?? {};
  if (!path || /^(No(Schedule|Execute)|PreferNoSchedule)$/.test(tag) || word.startsWith("sha256:")) return undefined;
  // One that holds another registry's name is at a mirror already.
  const sure = hasRegistry(word) && hasRegistry(path) ? "doubtful" : "sure";
  if (digest) return isLabelled || isAlone ? sure : "doubtful";
  if (!hasPath) {
    const isAddress = /^[\d.]+:|^localhost:|\..*:\d+$/.test(word);
    if (isAddress) return undefined;
    if (isLabelled) return sure;
    return isAlone && /^v?\d+\.\d/.test(tag) && !word.split(":")[0]?.includes(".") ? "doubtful" : undefined;
  }
  if (isLabelled) return sure;
  if (isAtRegistry(word, registries)) return isAlone ? sure : "doubtful";
  return VERSION.test(tag) && (hasRegistry(word) || (isAlone && !/^\d+$/.test(tag))) ? "doubtful" : undefined;
}
