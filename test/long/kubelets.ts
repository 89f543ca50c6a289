import { appendFileSync, copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Lab } from "../lab/lab";
import { startOf } from "../support/stack";

/** Gives the lab as a second stack sees it, which has these hosts as a pool in the first one's cluster. */
export async function poolStack(lab: Lab, hosts: string[]) {
  const folder = join(lab.folder, "line");
  mkdirSync(folder);
  appendFileSync(join(lab.folder, "stack.js"), "exports.poolAccess = cluster.poolAccess;\n");
  const project = readFileSync(join(lab.folder, "Pulumi.yaml"), "utf8");
  writeFileSync(join(folder, "Pulumi.yaml"), project.replace("airlock-cluster", "line").replace("./bin", "../bin"));
  copyFileSync(join(__dirname, "pool-program.js"), join(folder, "stack.js"));
  const spawn = (argv, options = {}) => lab.spawn(argv, { cwd: folder, ...options });
  const stack: Lab = Object.assign(Object.create(lab), { folder, spawn });
  await stack.must(["pulumi", "stack", "init", "dev"]);

  const { ssh, runtime } = lab.spec();
  const files = { bundle: `../${lab.name}.bundle`, lock: `../${lab.name}.lock.json` };
  const configure = (more: object = {}, own: object = {}) => {
    const machines = hosts.map((name) => ({ name, address: lab.address(name), ...own }));
    const pool = { nodes: hosts.map((name) => ({ name })), ...more };
    writeFileSync(join(folder, "pool.json"), JSON.stringify({ ...files, ssh, runtime, machines, pool }));
  };
  configure();
  return { stack, configure };
}

export const kubeletStarts = (lab: Lab, hosts: string[]) =>
  Promise.all(hosts.map((host) => startOf(lab, host, "kubelet")));
