import { setTimeout as sleep } from "node:timers/promises";

/** Repeats an attempt until it stops throwing. On a timeout, the last failure is the explanation. */
export async function eventually<T>(what: string, seconds: number, attempt: () => T | Promise<T>): Promise<T> {
  const deadline = Date.now() + seconds * 1000;
  for (let pause = 50; ; pause = Math.min(pause * 1.3, 1000)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw new Error(`waited ${seconds} s for ${what}: ${(error as Error).message}`);
    }
    await sleep(pause);
  }
}

/** Like Promise.all, but nothing is still at work when it throws, so the caller can clean up. */
export async function together<T extends readonly unknown[] | []>(work: T) {
  await Promise.allSettled(work);
  return Promise.all(work);
}
