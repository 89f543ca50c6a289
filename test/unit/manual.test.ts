import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import Slugger from "github-slugger";
import { marked, type Token } from "marked";
import { describe, expect, test } from "vitest";
import { parseDocument, stringify } from "yaml";
import { type AirlockCommand, createProgram } from "../../src/cli/main";
import { loadClusterFile } from "../../src/spec/file/cluster-file";
import { checkout, clusterFile } from "../support/cluster-file";

const pagesIn = (folder: string) =>
  readdirSync(join(checkout, folder), { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".md") && !path.includes("node_modules"))
    .map((path) => join(folder, path));
const PAGES = ["README.md", "CONTRIBUTING.md", ...pagesIn("docs"), ...pagesIn("examples")];

function tokensOf(page: string, type: string) {
  const all: Token[] = [];
  marked.walkTokens(marked.lexer(readFileSync(resolve(checkout, page), "utf8")), (token) => void all.push(token));
  return all.filter((token) => token.type === type);
}

const blocksOf = (page: string, language: RegExp): string[] =>
  tokensOf(page, "code").flatMap(({ lang = "", text }) => (language.test(lang) ? text : []));

const linksOf = (page: string) =>
  [...tokensOf(page, "link"), ...tokensOf(page, "image")]
    .filter(({ href }) => !/^\w+:/.test(href))
    .map(({ href }) => {
      const [path, anchor] = href.split("#");
      return { href, anchor, file: resolve(checkout, path ? join(dirname(page), path) : page) };
    });

function anchorsOf(page: string) {
  const slugger = new Slugger();
  return tokensOf(page, "heading").map(({ text }) => slugger.slug(text));
}

/** YAML that is no spec starts with the name of its file, as a comment. */
const NO_SPEC = /^# Pulumi(\.\w+)?\.yaml\b/;

/** A block may show only some keys. It is then checked with these for the others. */
const BASE = {
  name: "edge",
  kubernetesVersion: "1.37.3",
  mirror: { host: { address: "192.0.2.5" } },
  controlPlanes: [{ name: "cp1", address: "192.0.2.11" }],
};

function completed(block: string) {
  const document = parseDocument(block, { logLevel: "silent" });
  const missing = Object.entries(BASE).filter(([key]) => !document.has(key));
  return [block, ...missing.map(([key, value]) => stringify({ [key]: value }))].join("\n");
}

/** The words of a line that are no subcommand or option of the command that it calls. */
function unknownWords(line: string) {
  const words = line.split(/\s+/);
  let command = createProgram();
  while (command.commands.length > 0 && /^[a-z]/.test(words[0] ?? "")) {
    const name = words.shift();
    command = command.commands.find((each) => each.name() === name) as AirlockCommand;
    if (!command) return [name];
  }
  const known = ["--help", "--version", ...command.options.flatMap(({ long, short }) => [long, short])];
  return words.filter((word) => /^--?[a-z]/i.test(word) && !known.includes(word));
}

describe.each(PAGES)("%s", (page) => {
  test("every link leads to a file, and to a heading in it", () => {
    const broken = linksOf(page).filter(
      ({ file, anchor }) => !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor)),
    );
    expect(broken.map(({ href }) => href)).toEqual([]);
  });

  test("every file of the project that it names exists", () => {
    const paths = tokensOf(page, "codespan").filter(({ text }) => /^(src|test|scripts|docs)\/[\w./-]+$/.test(text));
    expect(paths.map(({ text }) => text).filter((path) => !existsSync(join(checkout, path)))).toEqual([]);
  });

  const specs = blocksOf(page, /^ya?ml\b/).filter((block) => !NO_SPEC.test(block));
  test.each(specs)("the parser accepts the spec in YAML block %$", (block) => {
    expect(() => loadClusterFile(clusterFile(completed(block)))).not.toThrow();
  });

  const inline = tokensOf(page, "codespan").map(({ text }) => text);
  const calls = [...blocksOf(page, /^(sh|console)$/), ...inline].flatMap((block) =>
    [...block.matchAll(/(?:^|\$ |npx --no |lab -- run |[A-Z]=\S+ )airlock (?!--\s)([^|>#;&\n]*)/gm)].map(([, rest]) =>
      rest.trim(),
    ),
  );
  test.each([...new Set(calls)])("airlock %s is a command", (line) => {
    expect(unknownWords(line)).toEqual([]);
  });
});

test("the README's index leads to every page of the manual", () => {
  const linked = linksOf("README.md").map(({ file }) => file);
  expect(pagesIn("docs").filter((page) => !linked.includes(resolve(checkout, page)))).toEqual([]);
});
