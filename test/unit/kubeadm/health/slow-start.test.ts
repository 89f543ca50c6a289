import { afterEach, expect, test, vi } from "vitest";
import { whileStarting } from "../../../../src/kubeadm/health/slow-start";

afterEach(() => vi.useRealTimers());

/** The second at which the wait is ended, within 900. `busy` is the share of a processor that the static pods take. */
async function endOfWait(busy: (second: number) => number, line: (second: number) => string, endpoint?: string) {
  vi.useFakeTimers();
  let ticks = 0;
  const attempt = async () => ({ code: 0, stdout: `${Math.round(ticks)} 0\n`, stderr: "" });
  const check = whileStarting({ name: "cp1", host: { address: "192.0.2.11" }, attempt } as never, undefined, endpoint);
  for (let second = 1; second <= 900; second++) {
    vi.advanceTimersByTime(1000);
    ticks += 100 * busy(second);
    const failure = await check(line(second)).catch((error) => error);
    if (failure) return [second, failure.fix];
  }
  return undefined;
}

const WAITING = () => "[control-plane-check] Checking kube-apiserver";

test("an idle control plane is given up on after the time-out, with the setting named", async () => {
  expect(await endOfWait(() => 0.05, WAITING)).toEqual([250, expect.stringContaining("startTimeout")]);
});

test("the time counts only from when the static pods stop working", async () => {
  expect((await endOfWait((second) => (second <= 500 ? 0.9 : 0), WAITING))?.[0]).toBe(740);
});

test("a long pull is not cut short", async () => {
  expect(
    await endOfWait(
      () => 0,
      () => "[preflight] Pulling images",
    ),
  ).toBeUndefined();
});

test("an init's own calls of the API are waited for alike, and one that gets no answer names the endpoint", async () => {
  const [starting, calling] = [() => "[kubelet-start] Starting the kubelet", () => "[upload-config] Storing"];
  expect((await endOfWait((second) => (second <= 500 ? 0.9 : 0), starting, "api.test:6443"))?.[0]).toBe(740);
  expect(await endOfWait(() => 0, calling, "api.test:6443")).toEqual([70, expect.stringContaining("api.test:6443")]);
  expect(await endOfWait(() => 0, starting)).toBeUndefined();
});
