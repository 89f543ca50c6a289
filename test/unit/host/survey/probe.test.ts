import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { sysctlSections } from "../../../../src/host/survey/script";

test.runIf(process.platform === "linux")(
  "a survey gets all digits of each sysctl, and nothing for a missing one",
  () => {
    const keys = ["kernel.pid_max", "kernel.none", "kernel.threads-max"];
    const printed = execFileSync("sh", { input: sysctlSections(keys).text, encoding: "utf8" });
    const [pids, threads] = ["pid_max", "threads-max"].map((name) => readFileSync(`/proc/sys/kernel/${name}`, "utf8"));
    expect(pids).toMatch(/^\d{4,}\n$/);
    expect(printed).toBe([pids, "", threads].map((value, at) => `sysctl ${keys[at]}\0${value}\0`).join(""));
  },
);
