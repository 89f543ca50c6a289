import { expect, test } from "vitest";
import { compareRegistryImage } from "../../../../src/host/runtime/registry-image";
import { surveyOf } from "../../../support/survey";

const image = { target: "airlock.invalid/registry:abc", id: "sha256:abc" };

test.each([
  ["has the image", `airlock.invalid/registry:old\n${image.target}\nend\n`, 0],
  ["has only another version", "airlock.invalid/registry:old\nend\n", 1],
  ["has no image", "end\n", 1],
  ["does not answer", "", 0],
  ["stops in mid-answer", "airlock.invalid/registry:old\n", 0],
])("a mirror whose Docker %s", (_, listing, findings) => {
  expect(compareRegistryImage("mirror", image, surveyOf({ "registry-images": listing }))).toHaveLength(findings);
});
