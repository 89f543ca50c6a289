import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import type { Plan } from "../../src/cli/plan";
import { must, type Result, run } from "../lab/command";

export const checkout = resolve(__dirname, "../..");
export const command = [process.execPath, join(checkout, "bin/airlock")];

/** Nothing ever dials these addresses. */
export const smallCluster = {
  name: "edge",
  kubernetesVersion: "1.34.3",
  controlPlanes: [{ name: "cp1", address: "192.0.2.11" }],
  workers: [{ name: "w1", address: "192.0.2.21" }],
};

/** A folder that lasts until the test ends. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "airlock-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function clusterFile(content: string | Buffer, folder: string = scratchFolder()): string {
  writeFileSync(join(folder, "cluster.yaml"), content);
  return join(folder, "cluster.yaml");
}

/** Keeps the machine's proxy and its Docker logins out of a test. */
export const isolated = { no_proxy: "*", NO_PROXY: "*", DOCKER_CONFIG: join(checkout, "test/no-such-folder") };

export function airlock(...args: string[]): Promise<Result> {
  return run([...command, ...args], { env: isolated });
}

/** What `airlock plan --json` prints for the small cluster with some keys replaced. */
export async function planOf(changes: object): Promise<Plan> {
  const file = clusterFile(stringify({ ...smallCluster, ...changes }));
  return JSON.parse(await must([...command, "plan", file, "--json"]));
}
