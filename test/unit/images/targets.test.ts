import { expect, test } from "vitest";
import { formatReference, parseReference } from "../../../src/base/image-reference";
import { redirectsOf, targetOf } from "../../../src/images/targets";
import { fc } from "../../support/property";

test("under any rules, a node that asks for an upstream name is sent to a folder that holds its target", () => {
  const source = fc.constantFrom("busybox:1", "team/app:1", "quay.example/a/b/c:2", "quay.example:8443/ab/c:2");
  const prefix = fc.constantFrom("docker.io", "docker.io/team", "quay.example", "quay.example/a", "quay.example:8443");
  const rules = fc.dictionary(prefix, fc.constantFrom("", "hub", "hub/team", "x/a"));
  fc.assert(
    fc.property(source, rules, fc.constantFrom("", "/p"), (name, stated, below) => {
      const [from, url] = [parseReference(name), `https://m.example${below}`];
      const to = targetOf(from, stated, url);
      expect(parseReference(formatReference(to))).toEqual(to);
      expect(`/${to.path}`.startsWith(`${below}/`)).toBe(true);
      const folders =
        redirectsOf([{ source: name, target: formatReference(to) }], { rules: stated }, url)[from.host] ?? [];
      const reached = folders.some((folder) => [folder, from.path].filter(Boolean).join("/") === to.path);
      expect(reached).toBe(`/${to.path}`.endsWith(`/${from.path}`));
    }),
  );
});

test("the longest rule wins, and a rule matches whole parts of a name", () => {
  const rules = { "quay.example": "q", "quay.example/a": "short", "quay.example/a/b": "long" };
  const pathOf = (name: string) => targetOf(parseReference(`quay.example/${name}`), rules, "https://m.example").path;
  expect(["a/b/c", "a/bc", "ab/c"].map(pathOf)).toEqual(["long/c", "short/bc", "q/ab/c"]);
});
