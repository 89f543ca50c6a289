import { expect, test } from "vitest";
import { scrub } from "../../../src/cli/support";

test("a support archive has no variable's value and no login, and keeps digests", () => {
  const image = "image: a.test:5000/b@sha256:00";
  const text = `- name: peer\n  value: LEAK\nEnvironment="HTTPS_PROXY=user:LEAK@proxy:3128"\nurl = "http://u:a@LEAK@proxy"\n${image}`;
  expect(scrub("a.yaml", text)).not.toContain("LEAK");
  expect(scrub("a.yaml", text)).toContain(image);
});
