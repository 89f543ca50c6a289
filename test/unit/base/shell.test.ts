import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { lines, quote, type Script, sh } from "../../../src/base/shell";
import { awkwardText, fc } from "../../support/property";

const output = (script: Script) => execFileSync("/bin/sh", ["-eu"], { input: script.text, encoding: "utf8" });
const word = awkwardText.filter((text) => !text.includes("\0"));

test("the shell receives every value as one word, unchanged", () => {
  fc.assert(
    fc.property(word, fc.array(word, { maxLength: 30, size: "max" }), (first, list) => {
      const received = output(lines(sh`value=${first}`, false, sh`printf '%s\0' "$value" ${list}`));
      expect(received.split("\0")).toEqual([first, ...list, ""]);
    }),
    { numRuns: 40 },
  );
});

test("a script within a script is not quoted again, and the shell's own variables still expand", () => {
  expect(output(sh`${sh`x=${"a b"}`}; printf %s "\${x}"`)).toBe("a b");
});

test("an empty list of steps is still a command", () => {
  expect(output(sh`if true; then ${lines(false, [])}; fi; echo done`)).toBe("done\n");
});

test("a NUL character, which no word can hold, is refused", () => {
  expect(() => quote("a\0b")).toThrow("NUL");
});

test("a word right after a variable is no part of its name", () => {
  expect(output(sh`home=/a/; printf %s $home${"edge"}`)).toBe("/a/edge");
});
