import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "../lab/lab";
import { eventually } from "../lab/wait";
import { carryTo } from "../support/machine";
import { createReviewerKey, reviewByBaseline, writeBaseline } from "../support/review";
import { on, pulumi, UP } from "../support/stack";

// The only control plane is an emulated machine, since its clock is its own. It is many times slower than a real one.
// The tests run in order.

const MINUTES = 60_000;
let lab: Lab;

const backups = async () => (await on(lab, "cp1", "ls /var/lib/airlock/backups")).split("\n");
const lastRun = async (job: string) => JSON.parse(await on(lab, "cp1", `cat /var/lib/airlock/timers/${job}.json`));
const subjects = async () => (await reviewByBaseline(lab)).report.findings.map(({ subject }) => subject);

/** Gives the new time. */
async function moveClock(days: number) {
  return Date.parse(await on(lab, "cp1", `date -u -s '+${days} days' +%FT%TZ`));
}

function awaitRun(job: string, since: number) {
  return eventually(`the timer to start ${job}`, 900, async () => {
    const record = await lastRun(job);
    expect(Date.parse(record.endedAt)).toBeGreaterThanOrEqual(since);
    return record;
  });
}

beforeAll(async () => {
  lab = await Lab.start({ name: "year", hosts: ["cp1"], machines: { cp1: "debian" }, unhurried: true });
  const { name, kubernetesVersion, bundle, ssh, upstream, controlPlanes, images } = lab.spec();
  // On such a machine, these would lose their leases again and again.
  const alone = { extraArgs: { "leader-elect": false } };
  const spec = {
    ...{
      name,
      kubernetesVersion,
      bundle,
      ssh,
      upstream,
      controlPlanes,
      workers: [],
      images: { overrides: images.overrides },
    },
    ...{ startTimeout: 900, scheduler: alone, controllerManager: alone },
    drift: { reviewerKey: await createReviewerKey(lab) },
    backups: { schedule: "daily", keep: 2 },
    certificates: { autoRenew: true },
  };
  await carryTo(spec, "cp1", "debian");
  lab.writeSpec(spec);
  await lab.bundle();
  await eventually("pulumi up", 1800, async () => expect(await pulumi(lab, UP)).toMatchObject({ code: 0 }));
  await writeBaseline(lab);
}, 90 * MINUTES);
afterAll(() => lab?.down());

test("with its timer stopped, a backup is too old after three days, and the timer makes up for it", {
  timeout: 30 * MINUTES,
}, async () => {
  await on(lab, "cp1", "systemctl stop airlock-backup.timer");
  const now = await moveClock(3);
  await eventually("a review", 300, async () => expect(await subjects()).toContain("its last backup"));
  await on(lab, "cp1", "systemctl start airlock-backup.timer");
  expect(await awaitRun("backup", now)).toMatchObject({ result: "succeeded" });
  expect((await awaitRun("renew-certificates", now)).said).toMatch(/nothing is due: .* 36\d days/);
  expect(await backups()).toHaveLength(2);
});

test("eleven months later it renews its certificates, and it still serves and backs up after the first would have ended", {
  timeout: 45 * MINUTES,
}, async () => {
  const due = await moveClock(330);
  expect(await awaitRun("renew-certificates", due)).toMatchObject({
    result: "succeeded",
    said: expect.stringMatching(/^renewed/),
  });
  await awaitRun("backup", due);
  const later = await moveClock(70);
  expect(await awaitRun("backup", later)).toMatchObject({ result: "succeeded" });
  await eventually("the API server", 300, () =>
    on(lab, "cp1", "kubectl --kubeconfig /etc/kubernetes/admin.conf get --raw /readyz"),
  );
  expect((await backups()).map((name) => Number.parseInt(name, 10))).toEqual([3, 4]);
});
