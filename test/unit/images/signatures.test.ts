import { expect, test } from "vitest";
import type { LockedImage } from "../../../src/images/lock";
import { carriesAttachments, isUnder, needsWholeIndexes, refuseOlderLock } from "../../../src/images/signatures";
import { mirrorSchema } from "../../../src/spec/schema/mirror";

const require = [{ images: ["ghcr.io/acme"], publicKeyFiles: ["acme.pub"] }];

test.each([
  ["ghcr.io", "ghcr.io/acme/shop:1", true],
  ["ghcr.io/acme/shop", `ghcr.io/acme/shop@sha256:${"a".repeat(64)}`, true],
  ["docker.io/acme", "registry-1.docker.io/acme/shop:1", true],
  ["ghcr.io/acme", "ghcr.io/acme-labs/shop:1", false],
  ["ghcr.io", "ghcr.io:5000/acme/shop:1", false],
])("%s covers %s: %s", (prefix, source, covered) => {
  expect(isUnder([prefix], source)).toBe(covered);
});

test("a required signature is carried even where the image is excepted", () => {
  const policy = { carry: true, except: ["ghcr.io"], require };
  const sources = ["ghcr.io/acme/shop:1", "ghcr.io/other/app:1", "quay.io/other/app:1"];
  expect(sources.map((source) => carriesAttachments(policy, source))).toEqual([true, false, true]);
});

test("a signed index is cut down only for a mirror that is known to take it", () => {
  const host = { address: "192.0.2.5" };
  const mirrors = [{ host }, { host, version: "2.8.3" }, { url: "https://harbor.example" }];
  expect(mirrors.map((each) => needsWholeIndexes({ mirror: mirrorSchema.parse(each) }))).toEqual([false, true, true]);
});

test("a lock that carries signatures, and has not checked them, does not cover a spec that requires a key", () => {
  const images = [{ source: "ghcr.io/acme/shop:1", attachments: [] }] as unknown as LockedImage[];
  expect(refuseOlderLock({ carry: true, except: [], require: [] }, { images }, "lock")).toEqual([]);
  expect(refuseOlderLock({ carry: true, except: [], require }, { images }, "lock")).toHaveLength(1);
});
