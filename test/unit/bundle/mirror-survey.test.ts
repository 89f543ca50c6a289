import { expect, test } from "vitest";
import { sha256 } from "../../../src/base";
import { mirrorImagesOf } from "../../../src/bundle/mirror-survey";
import type { PinnedImage } from "../../../src/images/lock";
import { refuseTagConflict } from "../../../src/resources/mirror/claims";

const subject = sha256("index");
const image = (tag: string, more: Partial<PinnedImage> = {}): PinnedImage => ({
  ...{ role: "extra", source: `ghcr.io/acme/shop:${tag}`, target: `mirror.example/web/shop:${tag}` },
  ...{ digest: subject, sourceDigest: subject, platforms: [], ...more },
});
const tagged = (version: string) =>
  (["sig", "sbom"] as const).map((kind) => ({ kind, subject, digest: sha256(kind + version) }));
const TAG = `mirror.example/web/shop:${subject.replace(":", "-")}`;

test("an image with no attachments is the same input as ever", () => {
  expect(mirrorImagesOf([image("1"), image("2", { attachments: [] })])).toStrictEqual([image("1"), image("2")]);
});

test("two names of one image share their attachments, and signatures that differ are both placed", () => {
  const plan = ["old", "old", "new"].map((version, index) => image(`${index}`, { attachments: tagged(version) }));
  const targets = mirrorImagesOf(plan).map(({ target }) => target);
  expect(targets.slice(3)).toEqual([`${TAG}.sig`, `${TAG}.sbom`, `${TAG}.sig@${sha256("signew")}`]);
});

test("two stacks may want different signatures under one tag, but not different SBOMs", () => {
  const needs = ["sig", "sbom"].map((kind) => ({
    path: "web/shop",
    tag: `${TAG.split(":")[1]}.${kind}`,
    digests: [sha256("theirs")],
  }));
  const ours = mirrorImagesOf([image("1", { attachments: tagged("ours") })]);
  const conflicts = refuseTagConflict(ours, [{ owner: "b", needs, pushed: [] }]);
  expect(conflicts.map(({ what }) => what)).toEqual([`two stacks want different images under ${TAG}.sbom`]);
});
