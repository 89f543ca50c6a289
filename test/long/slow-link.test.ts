import { expect, onTestFinished, test } from "vitest";
import { atDistance } from "../lab/hosts/distance";
import { Lab } from "../lab/lab";
import { addBlob, MIB, noise, sending } from "../support/blobs";
import { on } from "../support/stack";

test("a program gets through a link so slow that a ping waits behind it for longer than a silent link may", async () => {
  const lab = await Lab.start({ name: "slow-link", hosts: ["w1"] });
  onTestFinished(() => lab.down());
  const { digest } = await addBlob(lab.folder, "", noise(3 * MIB));
  const { argv, stored } = sending(lab, "w1", digest);
  await atDistance(lab, 600, () => lab.must(argv), { megabits: 0.3 });
  expect(await on(lab, "w1", `sha256sum < ${stored}`)).toContain(digest.slice(7));
});
