import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { firstLine } from "../../../../src/host/survey/probe";

test.runIf(process.platform === "linux")("a probe gets all digits of a sysctl", () => {
  const path = "/proc/sys/kernel/pid_max";
  const printed = execFileSync("sh", { input: firstLine(path).text, encoding: "utf8" });
  expect(printed).toMatch(/^\d{4,}\n$/);
  expect(printed).toBe(readFileSync(path, "utf8"));
});
