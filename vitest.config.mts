import { defineConfig } from "vitest/config";

const minutes = (count: number) => count * 60_000;
const project = (name: string, timeout: number) => ({
  test: { name, include: [`test/${name}/**/*.test.ts`], testTimeout: timeout, hookTimeout: timeout },
});

export default defineConfig({
  test: {
    // One lab at a time: two clusters starve each other on a small machine.
    fileParallelism: false,
    reporters: "verbose",
    projects: [
      project("unit", minutes(1)),
      project("integration", minutes(10)),
      project("e2e", minutes(12)),
      project("full", minutes(25)),
    ],
  },
});
