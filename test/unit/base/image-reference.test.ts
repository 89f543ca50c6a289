import { expect, test } from "vitest";
import { formatReference, parseReference } from "../../../src/base/image-reference";
import { fc } from "../../support/property";

const digest = `sha256:${"a".repeat(64)}`;

test.each([
  ["busybox", "docker.io/library/busybox:latest"],
  ["bitnami/nginx:1.27", "docker.io/bitnami/nginx:1.27"],
  ["index.docker.io/busybox:1", "docker.io/library/busybox:1"],
  ["localhost/app", "localhost/app:latest"],
  ["registry:5000/app", "registry:5000/app:latest"],
  ["registry:5000", "docker.io/library/registry:5000"],
  ["Quay.IO/a/b:V1", "quay.io/a/b:V1"],
  [`busybox@${digest}`, `docker.io/library/busybox@${digest}`],
])("%s names %s", (text, full) => {
  expect(formatReference(parseReference(text))).toBe(full);
});

test.each([
  ["https://quay.io/a", "no http://"],
  ["Bitnami/nginx", "lower-case"],
  ["busybox:", "a tag holds"],
  ["busybox@sha256:abc", "64 lower-case hex"],
  ["quay.io//a", "joined by"],
])("%s is refused with the rule that it breaks", (text, rule) => {
  expect(() => parseReference(text)).toThrow(rule);
});

test("a full reference survives formatting and parsing", () => {
  const reference = fc.record({
    host: fc.constantFrom("quay.io", "localhost", "192.0.2.5:5000", "registry:443"),
    path: fc.stringMatching(/^[a-z0-9]{1,8}((\.|__?|-{1,3}|\/)[a-z0-9]{1,8}){0,4}$/),
    tag: fc.stringMatching(/^\w[\w.-]{0,127}$/),
    digest: fc.constantFrom(digest, undefined),
  });
  fc.assert(fc.property(reference, (parts) => void expect(parseReference(formatReference(parts))).toEqual(parts)));
});

test("whatever is accepted means the same once it is written out in full", () => {
  const pieces = ["a", "B", "a/", "B/", "docker.io/", "localhost", ".", ":5", "/", "a".repeat(245), `@${digest}`];
  const accepted = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 4 }).chain((text) => {
    try {
      return fc.constant(parseReference(text));
    } catch {
      return fc.constant(undefined);
    }
  });
  fc.assert(
    fc.property(accepted, (reference) => {
      fc.pre(reference !== undefined);
      expect(parseReference(formatReference(reference))).toEqual(reference);
    }),
  );
});
