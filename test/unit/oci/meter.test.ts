import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { Meter } from "../../../src/oci/meter";

test("progress has bytes, rate and time left, and a try that fails is not counted", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const shown: string[] = [];
  const meter = new Meter((text) => shown.push(text));
  meter.expect(10 * 2 ** 20);
  async function* slow() {
    vi.advanceTimersByTime(2000);
    yield Buffer.alloc(4 * 2 ** 20);
    throw new Error("lost");
  }
  await expect(buffer(Readable.from(meter.count(slow())))).rejects.toThrow("lost");
  vi.useRealTimers();
  expect([shown, meter.done]).toEqual([["4.0 MiB of 10 MiB, 2.0 MiB/s, 3 s left"], 0]);
});
