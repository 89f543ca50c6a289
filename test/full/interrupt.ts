import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { collect } from "../lab/command";
import type { Lab } from "../lab/lab";
import { succeeds, UP, up } from "../support/stack";

export const FAULTS = ["Ctrl-C", "SIGKILL", "a cut link", "a power cut"] as const;
export type Fault = (typeof FAULTS)[number];

/** Longer than a connection outlives its link. */
const CUT_MS = 40_000;
const MOST_DELAY_MS = 1500;
/** By default it changes with the day, so that CI comes to every point in time. */
const SEED = process.env.AIRLOCK_TEST_SEED ?? String(Math.floor(Date.now() / 86_400_000));

/** For each job, the status lines at which it can be interrupted. */
export const CUES = {
  install: ["setting up the runtime", "kubeadm init: ", "kubeadm join", "applying kube-proxy"],
  join: ["sending binaries", "setting up the runtime", "kubeadm join", "kubeadm join"],
  upgrade: ["taking a snapshot", "draining ", "switching to the staged runtime", "applying new settings"],
  removal: ["draining ", "kubeadm reset"],
};

const seeded = (name: string) => createHash("sha256").update(`${SEED} ${name}`).digest().readUInt32BE();

export interface Point {
  fault: Fault;
  cue: string;
  delay: number;
  /** Waits for the cue from this node. */
  node?: string;
}

/** Over the four `round`s, a job meets each fault and each cue. */
export function pointFor(job: keyof typeof CUES, name: string, round = seeded(name)): Point {
  const cues = CUES[job];
  const cue = cues[(round + seeded(`${name} cue`)) % cues.length];
  return { fault: FAULTS[round % FAULTS.length], cue, delay: seeded(`${name} ${round}`) % MOST_DELAY_MS };
}

/** Starts `pulumi up`, and strikes once it has printed the cue. Gives what it printed. */
export async function interrupt(lab: Lab, { fault, cue, delay, node }: Point, host = "", env = {}) {
  const child = lab.spawn(["pulumi", ...UP, "--non-interactive"], { env });
  const ended = collect(child);
  async function strike() {
    await sleep(delay);
    expect(child.exitCode, "the run ended before the fault").toBeNull();
    if (fault === "Ctrl-C" || fault === "SIGKILL") return void child.kill(fault === "Ctrl-C" ? "SIGINT" : fault);
    if (fault === "a power cut") return lab.powerOff(host).then(() => lab.boot(host));
    await lab.setLink(host, "down");
    await Promise.race([ended, sleep(CUT_MS, undefined, { ref: false })]);
    await lab.setLink(host, "up");
  }
  // A resource's lines have its name, which for a node's own ends in the node's.
  const isCued = (text: string) =>
    text.split("\n").some((line) => line.includes(cue) && (!node || line.includes(`-${node} `)));
  let seen = "";
  let struck: Promise<unknown> | undefined;
  child.stdout?.on("data", (chunk) => {
    seen += chunk;
    if (isCued(seen)) struck ??= strike().catch((error) => error);
  });
  const { stdout, code } = await ended;
  expect(isCued(stdout), stdout).toBe(true);
  expect(await struck).toBeUndefined();
  if (fault === "SIGKILL") await succeeds(lab, ["cancel", "--yes"]);
  return { stdout, code };
}

/** An `up` that is interrupted, and the one that must finish its job. Gives what both printed. */
export async function upAfterFault(lab: Lab, point: Point, host: string) {
  const { stdout, code } = await interrupt(lab, point, host);
  const outcome = code === 0 ? "rode it out" : "stopped";
  console.log(`seed ${SEED}: ${point.fault} on ${host}, ${point.delay} ms after "${point.cue}"; the run ${outcome}`);
  const finished = await up(lab);
  // Pulumi warns for ever of a Create whose end it did not see.
  if (point.fault === "SIGKILL") await succeeds(lab, ["refresh", "--yes", "--clear-pending-creates"]);
  return stdout + finished;
}
