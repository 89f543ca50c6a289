/** Shell text that is safe to place in a script as it is. */
export class Script {
  constructor(readonly text: string) {}
}

type Word = string | number | Script | readonly Word[];

/** The one function that turns a value into a shell word. */
export function quote(value: string): string {
  if (value.includes("\0")) throw new Error("a shell word cannot hold a NUL character");
  return /^[\w/.:,@%+-]+$/.test(value) ? value : `'${value.replaceAll("'", `'\\''`)}'`;
}

function expand(word: Word): string {
  if (word instanceof Script) return word.text;
  return typeof word === "object" ? word.map(expand).join(" ") : quote(String(word));
}

/** A script in which every `${value}` is quoted. A list gives several words, and a script is placed as it is. */
export function sh(parts: TemplateStringsArray, ...words: Word[]): Script {
  // Raw, so that a backslash reaches the shell. Only the escape that a template needs for `${` is undone.
  const literal = (index: number): string => (parts.raw[index] ?? "").replaceAll("\\${", "${");
  // An unquoted word would become part of the name of a variable just before it.
  const gap = (index: number): string => (/\$\w*$/.test(literal(index)) ? "''" : "");
  return new Script(
    words.reduce<string>((text, word, index) => text + gap(index) + expand(word) + literal(index + 1), literal(0)),
  );
}

/** Scripts one after the other. A false entry is left out. */
export function lines(...scripts: (Script | Script[] | false | undefined)[]): Script {
  const present = scripts.flat().filter((script) => script instanceof Script);
  return new Script(present.map((script) => script.text).join("\n") || ":");
}
