import { pathExists, Secrets } from "../base";
import { fromLock } from "../bundle/lock-file";
import { failureOf } from "../host/checks/all";
import { siteOf } from "../preflight/site";
import { type Checked, checkSite } from "../resources/check-site";
import { Run } from "../run/run";
import { HOST_CHECKS } from "../spec/names";
import { loadWithLogins } from "./logins";
import { writeSupportArchive } from "./support";
import { print } from "./terminal";

function describe({ seen, unseen, problems }: Checked, waived: string[]): string {
  const failed = problems.filter(({ repaired }) => !repaired);
  const count = failed.length + unseen.length;
  const outcome = count === 0 ? "all passed" : `${count} ${count === 1 ? "problem" : "problems"}`;
  const waivers = waived.length > 0 ? ` Waived: ${waived.join(", ")}.` : "";
  const summary = `${HOST_CHECKS.length - new Set(waived).size} checks of ${seen.length} hosts: ${outcome}.${waivers}`;
  return [
    ...unseen.map(({ message }) => message),
    ...failed.map((problem) => failureOf(problem).message),
    ...problems.filter(({ repaired }) => repaired).map(({ node, cause, fix }) => `${node}: ${cause}; ${fix}.`),
    seen.length === 0 ? "No checks ran, because no host could be inspected." : summary,
  ].join("\n");
}

export async function doctor(file: string, { report }: { report?: string | true }): Promise<void> {
  const secrets = new Secrets();
  const spec = loadWithLogins(file, {}, secrets);
  secrets.mark(spec, (text) => text);
  // This command also works before there is a lock.
  const site = pathExists(spec.lock)
    ? fromLock(spec.lock, (lock) => siteOf(spec, (architecture) => lock.systemPackages(architecture), lock.sources))
    : siteOf(spec, () => []);
  await Run.during({ withoutApi: true }, async (run) => {
    const checked = await checkSite(site, run.firstObserver(), true);
    const text = secrets.redact(describe(checked, site.waived));
    print(text);
    if (checked.unseen.length > 0 || checked.problems.some(({ repaired }) => !repaired)) process.exitCode = 1;
    if (!report) return;
    const out = report === true ? `${spec.name}-support.tar.gz` : report;
    await writeSupportArchive(out, { spec, text, hosts: checked.seen, connect: run.connect, secrets });
    print(`Wrote ${out}. Secrets are taken out, but read it before you send it: logs may hold anything.`);
  });
}
