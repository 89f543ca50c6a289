import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { sh } from "../../../src/base/shell";
import { runStep } from "../../../src/host/steps";
import { shellWith } from "../../fakes/host";
import { quietProgress } from "../../fakes/time";

vi.mock("node:timers/promises", async () => (await import("../../fakes/time")).instantTimers);
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

test("a machine that is slow to answer is polled less often, so that the step gets its processor", async () => {
  const pollsIn = async (took: number) => {
    const end = Date.now() + 120_000;
    let polls = 0;
    const { shell } = shellWith(() => {
      vi.setSystemTime(Date.now() + took);
      polls++;
      return Date.now() < end ? "running\n" : "0\n";
    });
    await runStep(shell, "kubeadm init", sh`:`, quietProgress());
    return polls;
  };
  expect([await pollsIn(1000), await pollsIn(4000)]).toEqual([120, 6]);
});

test("a detached step that hangs ends at its deadline, with its phase", async () => {
  const { shell, scripts } = shellWith(() => {
    vi.setSystemTime(Date.now() + 60_000);
    return "running\n[certs] waiting";
  });
  await expect(runStep(shell, "kubeadm init", sh`:`, quietProgress())).rejects.toThrow(
    /did not end within 30 minutes\s+cause: it hung in the phase certs/,
  );
  expect(scripts.join()).toContain("RuntimeMaxSec=1800");
});
