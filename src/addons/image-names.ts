import { isRegistryHost, orUndefined, parseReference, type Reference } from "../base";

// Whether a word is the name of an image, judged by its shape and by its label: the key, flag or variable that it is under.

export type Certainty = "sure" | "doubtful";

/**
 * The words of a text. A placeholder stays part of its word, and so do `*` and `%`, so a template or a pattern is never a
 * valid name. A key is a word of its own even with no blank after it, as in `${IMAGE:-quay.io/a/b:1}`.
 */
export const WORD =
  /[\w.]{1,64}:-?(?=(?!\d+\/)[\w.-]{1,64}(?::\d{1,5})?\/[\w./-]{1,255}[:@])|(?:\{\{|\}\}|\$?\{\w{0,64}\}|[^\s"'`,;=()[\]<>|\\{}]+)+/g;
const LONGEST_NAME = 512;

const REGISTRY =
  /^((registry|docker|cr|ecr|images?|harbor|oci|containers?)[.-]|(quay|ghcr|gcr|nvcr|icr)\.io$|mcr\.|public\.ecr\.)|\.(gcr\.io|pkg\.dev|azurecr\.io)$|\.dkr\.ecr\./;
const VERSION = /^(v?\d|(latest|stable|main|master|edge|nightly)\b)/;
/** Beside `image` in a label, these say that the value is something else about the image. */
const ABOUT_IMAGES =
  /^(pull|policy|secrets?|credentials?|password|token|key|auth|user|login|prefix|suffix|path|dir|folder|file|url|format|type|size|tags?|version|digest|sha|registry|repo|repository|addr|address|host|endpoint|port|id|variant|family|enabled)$/;
/** Under these, a name says which images a rule applies to. */
const RULES =
  /^(exclude|excluded|patterns?|regex|deny|denied|denylist|(dis)?allow(ed)?|allowlist|whitelist|blacklist|blocklist|blocked|banned|forbidden|exempt|exemptions|ignored?|skip|trusted)$/;
/** So it does under these parts of a policy or an alert, or it is text for people. A `verifyImage` is an image all the same. */
const SECTIONS =
  /^(match|validate|validations|(pre)?conditions|expr|query|description|message|summary|example|readme|status)$/;

/** `RELATED_IMAGE_AGENT`, `--agent-image` and `agentImage` all have the words `agent` and `image`. */
export function wordsOf(label: string): string[] {
  return label
    .replace(/([a-z\d])([A-Z])/g, "$1 $2")
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .filter(Boolean);
}

const isImageWord = (word: string): boolean => /images?$|^img$/.test(word);

export const isAboutImages = (label: string): boolean => wordsOf(label).some((word) => ABOUT_IMAGES.test(word));

/** `last` if it ends in that word, as `agentImage` does and `IMAGE_CACHE` does not. */
export type Labelling = "last" | "within" | undefined;

export function saysImage(label: string): Labelling {
  const words = wordsOf(label);
  const at = words.findLastIndex(isImageWord);
  if (at < 0) return undefined;
  if (words[0] === "related" || words.slice(at + 1).every((word) => /^(name|ref|reference)$/.test(word))) return "last";
  return words.slice(at + 1).some((word) => ABOUT_IMAGES.test(word)) ? undefined : "within";
}

/** Whether a key such as `match` or `allowedImages` holds names that nothing pulls. A key in brackets is a policy's condition. */
export function isNeverPulled(label: string): boolean {
  const [only = "", ...more] = wordsOf(label).filter((word) => !isImageWord(word) && !/^(any|list)$/.test(word));
  return (more.length === 0 && RULES.test(only)) || SECTIONS.test(label) || /^(verifyImages$|.?\(.*\)$)/.test(label);
}

export const hasRegistry = (name: string): boolean => name.includes("/") && isRegistryHost(name.split("/")[0] ?? "");
export const hasVersion = (name: string): boolean => /[:@]/.test(name.slice(name.lastIndexOf("/") + 1));
export const referenceIfAny = (name: string): Reference | undefined =>
  name.length > LONGEST_NAME ? undefined : orUndefined(() => parseReference(name));

/** Whether a name starts with a host that is known, or named, as a registry. `own` are those of the add-on's pods. */
export function isAtRegistry(name: string, own: Set<string>): boolean {
  const [host = ""] = name.split("/");
  return hasRegistry(name) && (REGISTRY.test(host) || own.has(host));
}

interface Context {
  label: Labelling;
  /** It is the whole of a value, and not a word among others. */
  isAlone: boolean;
  registries: Set<string>;
}

/** `latest` is rarely meant: more often a program adds the tag. */
function judgeUntagged(word: string, { label, isAlone }: Context): Certainty | undefined {
  const isOther = /^\.|\.[a-z\d]{2,5}$|^(auto|true|false|none|default|[\d.]+)$/.test(word);
  const isLabelled = label === "last" || (label && word.includes("/"));
  return isLabelled && isAlone && !isOther && referenceIfAny(word) ? "doubtful" : undefined;
}

const mayBePort = (tag: string): boolean => /^\d+$/.test(tag) && Number(tag) >= 80;

/** `redis:7` has the shape of `redis:6379`, and of `user:password`. */
function judgeShort(word: string, tag: string, { label, isAlone }: Context): Certainty | undefined {
  const isDotted = word.split(":")[0]?.includes(".");
  if (/^[\d.]+:|^localhost:/.test(word) || (isDotted && /^\d+$/.test(tag))) return undefined;
  if (label === "last") return mayBePort(tag) ? "doubtful" : "sure";
  if (label) return VERSION.test(tag) && !mayBePort(tag) ? "sure" : undefined;
  return isAlone && /^v?\d+\.\d/.test(tag) && !isDotted ? "doubtful" : undefined;
}

/** Undefined for a word that is no image. */
export function judge(word: string, context: Context): Certainty | undefined {
  const { label, isAlone, registries } = context;
  if (!hasVersion(word)) return judgeUntagged(word, context);
  const { path, tag = "", digest } = referenceIfAny(word) ?? {};
  if (!path || /^(No(Schedule|Execute)|PreferNoSchedule)$/.test(tag) || word.startsWith("sha256:")) return undefined;
  // One that holds another registry's name is at a mirror already.
  const sure = hasRegistry(word) && hasRegistry(path) ? "doubtful" : "sure";
  if (digest) return label || isAlone ? sure : "doubtful";
  if (!word.includes("/")) return judgeShort(word, tag, context);
  if (label) return sure;
  if (isAtRegistry(word, registries)) return isAlone ? sure : "doubtful";
  return VERSION.test(tag) && (hasRegistry(word) || (isAlone && !mayBePort(tag) && /[a-z]/.test(path)))
    ? "doubtful"
    : undefined;
}
