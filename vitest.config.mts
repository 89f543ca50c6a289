import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** These need the long Go build, which may still be running beside the others. */
const LAST = /full.(addons|examples)/;

class BuildsLast extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const keyOf = ({ moduleId }: TestSpecification) => `${Number(LAST.test(moduleId))} ${moduleId}`;
    return files.toSorted((a, b) => keyOf(a).localeCompare(keyOf(b)));
  }
}

const minutes = (count: number) => count * 60_000;
const project = (name: string, timeout: number) => ({
  test: { name, include: [`test/${name}/**/*.test.ts`], testTimeout: timeout, hookTimeout: timeout },
});

export default defineConfig({
  test: {
    // One lab at a time: two clusters starve each other on a small machine.
    fileParallelism: false,
    sequence: { sequencer: BuildsLast },
    reporters: "verbose",
    projects: [
      project("unit", minutes(1)),
      project("integration", minutes(10)),
      project("e2e", minutes(12)),
      project("full", minutes(25)),
      project("long", minutes(25)),
    ],
  },
});
