import { createHmac } from "node:crypto";
import { isTree, isUnknown, mapValues, PLACEHOLDER } from "../base";
import { ASSIGNMENTS, LOGIN, NAME, PASSWORD_HASH, PLAIN, SECRET_NAME } from "./patterns";

/** A text, and what a host prints in its place for the reviewer. */
export interface Mask {
  text: string;
  masked: string;
  /** For a text that could also mean something else: it is masked only as the value of this name, or with "", of any. */
  under?: string;
}

/** A shorter secret could be part of a path or a word. */
const SHORTEST_ANYWHERE = 12;
const IS_PLAIN = new RegExp(`^(${PLAIN})$`);
const SETTINGS = ASSIGNMENTS.map(
  ([separator, value]) => new RegExp(`(?<name>${NAME})(?<separator>${separator})(?<value>${value})`, "gi"),
);
const LOGINS = new RegExp(`(?<before>${LOGIN[0]})(?<login>${LOGIN[1]})@`, "gi");

export interface Selection {
  isSecret(text: string): boolean;
  /** Whether the value at this path may be any text, so that a placeholder can stand for all of it. */
  isFreeText(path: string[]): boolean;
}

/**
 * Replaces secrets by placeholders. A placeholder is a keyed hash, so equal secrets get equal ones, and none can be
 * guessed from its placeholder without the key.
 */
export class Masker {
  /** Names the key, and tells nothing of it. */
  readonly id: string;

  constructor(private readonly key: string) {
    this.id = this.hash("id", "");
  }

  placeholder(text: string): string {
    return PLACEHOLDER + this.hash("secret", text);
  }

  /** A copy of some data with no secret in it, and the masks that do the same to a file made from that data. */
  mask<T>(data: T, selection: Selection): { masked: T; masks: Mask[] } {
    const masks: Mask[] = [];
    const hide = (text: string, under?: string): string => {
      masks.push({ text, masked: this.placeholder(text), under });
      return this.placeholder(text);
    };
    const visit = (value: unknown, path: string[], name: string, isItem: boolean = false): unknown => {
      if (Array.isArray(value)) return value.map((item, index) => visit(item, [...path, String(index)], name, true));
      // A variable of a container has its name beside its value.
      const nameOf = (key: string): string => (key === "value" && isTree(value) ? String(value.name ?? key) : key);
      if (isTree(value)) return mapValues(value, (inner, key) => visit(inner, [...path, key], nameOf(key)));
      if (typeof value !== "string" || isUnknown(value) || value.trim() === "") return value;
      const text = value.trim();
      const isSecret = selection.isSecret(value);
      if (!selection.isFreeText(path)) return isSecret ? value : maskWithin(value, hide);
      if (!isSecret && (!SECRET_NAME.test(name) || IS_PLAIN.test(text))) return maskWithin(value, hide);
      return value.replace(text, () =>
        hide(text, isSecret && text.length >= SHORTEST_ANYWHERE ? undefined : isItem ? "" : name),
      );
    };
    return { masked: visit(data, [], "") as T, masks };
  }

  private hash(purpose: string, text: string): string {
    return createHmac("sha256", this.key).update(`${purpose} ${text}`).digest("hex").slice(0, 24);
  }
}

/** Such as `password=x` in a longer text. */
function maskWithin(text: string, hide: (text: string, under?: string) => string): string {
  const groupsIn = (match: unknown[]): Record<string, string> => match.at(-1) as Record<string, string>;
  const withSettings = SETTINGS.reduce(
    (now, pattern) =>
      now.replace(pattern, (...match) => {
        const { name = "", separator, value = "" } = groupsIn(match);
        if (IS_PLAIN.test(value.trim()) || value.startsWith(PLACEHOLDER)) return match[0];
        const secret = value.trimEnd();
        return name + separator + hide(secret, name.replace(/^\W/, "")) + value.slice(secret.length);
      }),
    text.replace(new RegExp(PASSWORD_HASH, "g"), (hash) => hide(hash)),
  );
  return withSettings.replace(LOGINS, (...match) => {
    const { before, login = "" } = groupsIn(match);
    return `${before}${hide(login)}@`;
  });
}
