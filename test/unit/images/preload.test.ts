import { expect, test } from "vitest";
import { collectsImages } from "../../../src/images/preload";
import { containerdImages } from "../../../src/runtime/containerd/images";

test("pins matter unless a kubelet can never delete an image, and hold from containerd 1.6.22 and 1.7.3", () => {
  const never = { imageGCHighThresholdPercent: 100, evictionHard: { "nodefs.available": "0%" } };
  const changes = [
    {},
    { imageGCHighThresholdPercent: 99 },
    { imageMaximumGCAge: "1h" },
    { evictionHard: undefined },
    { evictionSoft: { "imagefs.available": "5%" } },
  ];
  expect(changes.map((each) => collectsImages({ ...never, ...each }))).toEqual([false, true, true, true, true]);
  expect(["1.6.21", "1.6.22", "1.7.2", "1.7.3", "2.0.0"].filter(containerdImages.honoursPins)).toEqual([
    "1.6.22",
    "1.7.3",
    "2.0.0",
  ]);
});
