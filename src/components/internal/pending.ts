import { perRun } from "./per-run";

// What the components of a program are still declaring, so that a preview can be summed up at its end.

const pending = perRun(() => ({ works: new Set<Promise<unknown>>(), hasFailed: false }));

/** Its failure is reported elsewhere. */
export function track(work: Promise<unknown>): void {
  const run = pending();
  const ended: Promise<unknown> = work
    .catch(() => Object.assign(run, { hasFailed: true }))
    .then(() => run.works.delete(ended));
  run.works.add(ended);
}

/** False if anything has failed, since a summary would then be incomplete. */
export async function allDeclared(): Promise<boolean> {
  const run = pending();
  while (run.works.size > 0) await Promise.all(run.works);
  return !run.hasFailed;
}
