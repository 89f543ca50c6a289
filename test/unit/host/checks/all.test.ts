import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { quote } from "../../../../src/base/shell";
import { CHECK_PROBES, CHECKS } from "../../../../src/host/checks/all";
import { surveyScript } from "../../../../src/host/survey/script";
import { HOST_CHECKS } from "../../../../src/spec/names";
import { checkout } from "../../../support/cluster-file";

/** These need more than a survey, so they are in src/preflight. */
const ELSEWHERE = ["mirror", "volumes"];

test("every name that can be waived has its check", () => {
  expect([...Object.keys(CHECKS), ...ELSEWHERE].sort()).toEqual(HOST_CHECKS.toSorted());
});

test("the manual lists every check", () => {
  const page = readFileSync(join(checkout, "docs/reference/host-checks.md"), "utf8");
  expect(HOST_CHECKS.filter((name) => !page.includes(`| \`${name}\``))).toEqual([]);
});

test("the survey runs every probe, and no two of its sections share a name", () => {
  const { text } = surveyScript("192.0.2.11", true);
  const names = [...text.matchAll(/^printf '%s\\0' (.+?); \{/gm)].map(([, name]) => name);
  const probes = CHECK_PROBES.flatMap(({ scripts }) => Object.entries(scripts));
  expect(probes.filter(([name, script]) => !text.includes(`${quote(name)}; { ${script.text}; }`))).toEqual([]);
  expect(names).toContain("cpus");
  expect(names).toEqual([...new Set(names)]);
});
