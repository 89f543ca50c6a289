import { once } from "node:events";
import { exitCode } from "../lab/command";
import { atDistance } from "../lab/hosts/distance";
import type { Lab } from "../lab/lab";
import { say } from "../lab/progress";
import { writeBaseline } from "../support/reviewer";
import { ansibleCheck } from "./ansible";
import { FEW, MANY, memoryOfSetUp, providerMemory, stackOf, stateOf, withFleet } from "./fleet";
import { idleStack } from "./idle-stack";
import { alternate, type Benchmark, type Row, rowOf, seconds } from "./measure";
import { cleanPreview, numbered, PREVIEW, QUICK_SSH, reviewFromBaseline, sshOptions } from "./site";
import { SKIPPING_CHECKPOINTS, stateGrowth } from "./state-growth";

const ROUNDS = 3;
const ROUND_TRIP_MS = 50;
/** The default of `ssh.connectTimeout`. */
const TIME_OUT = 10;

const review = (lab: Lab, count = MANY, env = {}) => cleanPreview(lab, { ...stackOf(lab, count), ...env });

async function versusFloor(lab: Lab): Promise<Row> {
  const options = await idleStack(lab, stateOf(lab, MANY));
  const input = numbered("w", MANY).map((host) => `${lab.address(host)}\n`);
  const everyHost = ["xargs", "-P0", "-I{}", "ssh", ...sshOptions(lab), ...QUICK_SSH, "{}", "true"];
  const parts = await alternate(ROUNDS, {
    airlock: () => review(lab),
    pulumi: () => seconds(() => lab.must(PREVIEW, options)),
    ssh: () => seconds(() => lab.must(everyHost, { input: input.join("") })),
  });
  const { airlock = [], pulumi = [], ssh = [] } = parts;
  say(`the floor's parts: ${JSON.stringify({ pulumi, ssh })}`);
  return rowOf("review-vs-floor", "s", { airlock, "idle preview + ssh true": pulumi.map((own, at) => own + ssh[at]) });
}

let ansibleSeconds: number | undefined;

/** Ansible takes minutes, so its one run serves both rows. */
async function versusAnsible(lab: Lab, name: string, ours: () => Promise<number>): Promise<Row> {
  const { airlock } = await alternate(ROUNDS, { airlock: ours });
  ansibleSeconds ??= await seconds(await ansibleCheck(lab));
  return rowOf(name, "s", { airlock, ansible: [ansibleSeconds] });
}

const baselineReview = (lab: Lab) => seconds(() => reviewFromBaseline(lab));

async function fromBaseline(lab: Lab): Promise<Row> {
  const airlock = () => baselineReview(lab);
  return rowOf("baseline-vs-preview", "s", await alternate(ROUNDS, { airlock, preview: () => review(lab) }));
}

async function growth(lab: Lab): Promise<Row> {
  const each = (count: number) => async () => (1000 * (await review(lab, count))) / count;
  return rowOf("review-growth", "ms a host", await alternate(ROUNDS, { airlock: each(MANY), "10 hosts": each(FEW) }));
}

async function behindJump(lab: Lab): Promise<Row> {
  const airlock = () => review(lab, MANY, { JUMP: `ops@${lab.address("mirror")}` });
  return rowOf("review-jump", "s", await alternate(ROUNDS, { airlock, "no jump host": () => review(lab) }));
}

/** Three have lost their cable, and on two sshd accepts a connection and says nothing. */
async function withFiveDown(lab: Lab): Promise<Row> {
  const [dead, stalled] = [
    ["w7", "w50", "w100"],
    ["w1", "w77"],
  ];
  async function airlock() {
    const signal = (name: string) => `kill -${name} $(systemctl show --value -p MainPID ssh)`;
    const thaws = stalled.map((host) => {
      const child = lab.spawn([...lab.sshCommand(host), `${signal("STOP")}; echo; read -r _; ${signal("CONT")}`]);
      return { child, frozen: child.stdout && once(child.stdout, "data"), ended: exitCode(child) };
    });
    try {
      await Promise.all([...thaws.map(({ frozen }) => frozen), ...dead.map((host) => lab.setLink(host, "down"))]);
      return await seconds(async () => {
        const output = await lab.must(PREVIEW, { env: stackOf(lab, MANY) });
        const named = [...output.matchAll(/Not checked\. (\w+):/g)].map(([, host]) => host);
        if (String([...new Set(named)].sort()) !== String([...dead, ...stalled].sort())) throw new Error(output);
      });
    } finally {
      for (const { child } of thaws) child.stdin?.end("\n");
      await Promise.all([...thaws.map(({ ended }) => ended), ...dead.map((host) => lab.setLink(host, "up"))]);
    }
  }
  const usual = async () => (await review(lab)) + TIME_OUT;
  return rowOf("review-five-down", "s", await alternate(ROUNDS, { "the usual + one time-out": usual, airlock }));
}

/** Ours is the more of what the set-up and a preview took. */
async function memory(lab: Lab): Promise<Row> {
  const options = await idleStack(lab, stateOf(lab, MANY));
  const airlock = async () =>
    Math.max(memoryOfSetUp(lab), await providerMemory(lab, PREVIEW, { env: stackOf(lab, MANY) }));
  const idle = () => providerMemory(lab, PREVIEW, options);
  return rowOf("provider-memory", "MiB", await alternate(ROUNDS, { airlock, "an idle provider": idle }));
}

async function state(lab: Lab): Promise<Row> {
  const each = (count: number) => [stateOf(lab, count).length / 1024 / count];
  return rowOf("state", "KiB a host", { airlock: each(MANY), "10 hosts": each(FEW) });
}

const MEASURES = {
  "review-vs-floor": versusFloor,
  "baseline-vs-preview": fromBaseline,
  "review-growth": growth,
  "review-jump": behindJump,
  "review-five-down": withFiveDown,
  "provider-memory": memory,
  state,
  "review-vs-ansible": (lab: Lab) => versusAnsible(lab, "review-vs-ansible", () => review(lab)),
  "baseline-vs-ansible": (lab: Lab) => versusAnsible(lab, "baseline-vs-ansible", () => baselineReview(lab)),
  "state-growth": (lab: Lab) => stateGrowth(lab, "state-growth", SKIPPING_CHECKPOINTS),
  "state-growth-default": (lab: Lab) => stateGrowth(lab, "state-growth-default", {}),
};

export const reviews: Benchmark = {
  rows: Object.keys(MEASURES),
  run: (wanted) =>
    withFleet((lab) =>
      atDistance(lab, ROUND_TRIP_MS, async () => {
        const rows: Row[] = [];
        await writeBaseline(lab);
        for (const name of wanted) rows.push(await MEASURES[name](lab));
        return rows;
      }),
    ),
};
