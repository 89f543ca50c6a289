import { basename } from "node:path";
import pLimit, { type Limit } from "p-limit";
import { expandPath, Failure, groupBy, messageOf, oneLine, type Progress, Secrets } from "../../base";
import { hasMasksOf, maskState } from "../../host/reviewer/masks";
import { Adapter } from "../../provider/adapter";
import type { Site } from "../../review/fleet";
import { buildReport, type Message, type ReviewLine } from "../../review/report";
import { Run } from "../../run/run";
import { surveyAll } from "../../run/surveys";
import { hostsIn } from "../../ssh/host";
import { type Baseline, readBaseline } from "./baseline-file";
import type { ReviewOptions } from "./preview";

/** Over all sites, since with more logins at once this machine would run into its own time-outs. */
const SURVEYS_AT_ONCE = 64;
const QUIET: Progress = { status() {}, info() {}, warn() {}, signal: new AbortController().signal };

function refusal({ what, reason = "", fix }: Failure): Message {
  return { entry: { node: "stack", status: "unknown", subject: what, found: reason, wanted: "", fix } };
}

/** Asks the machines whose baseline this is, and whether it still is. */
async function judge(
  { name, keyId, writtenAt, stack, resources }: Baseline,
  file: string,
  run: Run,
): Promise<ReviewLine[]> {
  const hosts = resources.flatMap(({ inputs }) => hostsIn((inputs.access as { host?: unknown }).host));
  const { seen } = await surveyAll(hosts, (host) => run.survey(host));
  if (seen.length > 0 && !seen.some(({ survey }) => hasMasksOf(keyId, survey)))
    throw new Failure(
      `the baseline ${file} is not of these machines`,
      `it is of ${stack}, and another stack, or another state of that one, has set up ${seen[0]?.host.name}`,
      "write a baseline of the stack that has them now; check also that the addresses lead to the right site",
    );
  const changed = seen
    .flatMap(({ survey }) => maskState.of(survey).changed.get(keyId) ?? [])
    .sort()
    .at(-1);
  if (!changed || changed <= writtenAt) return [];
  const found = `older than the last pulumi up: it was written at ${writtenAt}, and the stack changed at ${changed}`;
  const fix = "write it again with `airlock baseline`; until then, what that run changed may show as drift";
  const about = { node: name, status: "warning", check: "Cluster", subject: "the baseline" } as const;
  return [{ entry: { ...about, found, wanted: "up to date", fix } }, { fact: { kind: "old baseline" } }];
}

/** Shared code has remedies for someone with the spec, and takes what is wanted to be up to date. */
function forReviewer(line: ReviewLine, isOld: boolean): ReviewLine {
  if (!("entry" in line) || !line.entry.fix) return line;
  const own = line.entry.fix
    .replace("ssh.privateKeyFile", "--key")
    .replace(
      /check the user, .*authorized_keys/,
      "check that --key is the private half of this site's drift.reviewerKey",
    );
  return {
    ...line,
    entry: { ...line.entry, fix: isOld ? `write the baseline again first; if this stays, ${own}` : own },
  };
}

/** Takes each resource through the steps of a preview, with the baseline as both its old inputs and its new. */
function review(
  baseline: Baseline,
  file: string,
  { key = "", hashBlobs }: ReviewOptions,
  surveying?: Limit,
): Promise<ReviewLine[]> {
  return Run.during(
    { reviewerKeyFile: expandPath(key), hashesBlobs: hashBlobs, isBaseline: true, surveying },
    async (run) => {
      const lines: ReviewLine[] = [];
      const adapter = new Adapter(run, new Secrets(), (line) => lines.push(line));
      const previews = baseline.resources.map(async ({ urn, ...stored }) => {
        await adapter.check(urn, stored.inputs, stored.inputs, QUIET);
        await adapter.diff(urn, stored, stored.inputs, [], QUIET);
      });
      const [verdict] = await Promise.all([judge(baseline, file, run), ...previews]);
      return [...lines.map((line) => forReviewer(line, verdict.length > 0)), ...verdict];
    },
  );
}

/** A baseline that cannot be used makes its own site unknown, and no other. */
export async function reviewBaselines(
  files: string[],
  options: ReviewOptions,
  note: (text: string) => void,
): Promise<Site[]> {
  const surveying = files.length > 1 ? pLimit(SURVEYS_AT_ONCE) : undefined;
  const reviews = [...new Set(files)].map(async (file) => {
    let name = basename(file);
    let lines: ReviewLine[];
    try {
      const baseline = readBaseline(file);
      name = baseline.name;
      lines = await review(baseline, file, options, surveying);
    } catch (error) {
      const failure =
        error instanceof Failure ? error : new Failure(`the review from ${file} failed`, messageOf(error));
      note(failure.message);
      lines = [refusal(failure)];
    }
    return { name, file, report: buildReport(lines, new Date()) };
  });
  // Sites that were made from one template share their name.
  return [...groupBy(await Promise.all(reviews), ({ name }) => name).values()].flatMap((same) =>
    same.map(({ name, file, report }) => ({
      name: oneLine(same.length > 1 ? `${name} (${file})` : name, 400),
      ...report,
    })),
  );
}
