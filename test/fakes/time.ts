import { vi } from "vitest";

/** For `vi.mock("node:timers/promises")`: a wait moves the clock, and takes no time. */
export const instantTimers = {
  async setTimeout(ms: number, _value?: unknown, { ref, signal }: { ref?: boolean; signal?: AbortSignal } = {}) {
    if (ref === false) await new Promise(() => {});
    signal?.throwIfAborted();
    vi.setSystemTime(Date.now() + ms);
    await new Promise(setImmediate);
  },
};

export function quietProgress(signal = new AbortController().signal) {
  const said: string[] = [];
  const say = (text: string) => void said.push(text);
  return { said, status: say, info: say, warn: say, signal };
}
