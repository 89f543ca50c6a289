import { appendFileSync } from "node:fs";
import { type Failure, failIfAny, mapValues, type Progress, pick, type Secrets } from "../base";
import type { Fact } from "../drift";
import { abridged, type Check, describeFinding, type Finding, NEEDS, type Notice, unheld } from "../drift";
import type { Inputs, Scope } from "../resources/resource-type";
import { type Changes, describeChanges, isEmpty } from "../review/changes";
import type { Entry, Message, ReviewLine, Row, Status } from "../review/report";
import { MIRROR } from "../run/mirror-access";
import { NotCovered } from "../run/not-covered";
import { type Host, hostsIn } from "../ssh/host";

/** The result of checking one resource. */
export interface Verdict {
  /** What matches neither the old inputs nor the new, as the policy has judged it. */
  drift: Finding[];
  /** What the program's own change will do. */
  planned: Finding[];
  /** Those of `planned` that the Delete of another resource will do. */
  removals: Finding[];
  notices: Notice[];
  acceptedNotices: Notice[];
  /** False where the change could not be compared with the live system. */
  sure: boolean;
}

/** Takes what a review finds. */
export type Sink = (line: ReviewLine) => void;

export function fileSink(file?: string): Sink | undefined {
  return file ? (line) => appendFileSync(file, `${JSON.stringify(line)}\n`) : undefined;
}

/** Tells the user what was found: in Pulumi's display, and in the report of `airlock drift`, if there is one. */
export class Reporter {
  constructor(
    private readonly secrets: Secrets,
    private readonly sink?: Sink,
    private readonly said: Set<string> = new Set(),
    private readonly hosts: Host[] = [],
  ) {}

  /** For one resource, whose machines it then knows by name. */
  about({ access }: Inputs): Reporter {
    return this.isReview ? new Reporter(this.secrets, this.sink, this.said, hostsIn(access)) : this;
  }

  /** A review goes on past every refusal, so that one hides no finding. */
  get isReview(): boolean {
    return Boolean(this.sink);
  }

  cover(rows: Scope["rows"] = {}): void {
    for (const [kind, name] of Object.entries(rows)) this.send({ row: { kind: kind as Row["kind"], name } });
  }

  tell({ drift, planned, notices, acceptedNotices }: Verdict, progress: Progress, check?: Check): void {
    const shown = abridged(drift);
    const deferred = shown.filter(({ held }) => held === "deferred");
    const list = (title: string, findings: (Finding | Notice)[]): void => {
      if (findings.length > 0) progress.warn(`${title}:\n${findings.map(describeFinding).join("\n")}`);
    };
    const more =
      drift.length > shown.length ? ` (${drift.length - shown.length} more settings of these files differ)` : "";
    list(`Drift, which pulumi up repairs${more}`, unheld(shown));
    const needed = [...new Set(deferred.map(({ disturbs }) => NEEDS[disturbs]))].join(" and ");
    list(`Drift, deferred until drift.maxDisruption allows ${needed}`, deferred);
    list("Needs manual action", notices);
    const record = (status: Status, finding: Finding | Notice): void => {
      const { node, subject, found, wanted } = finding;
      const more: Partial<Entry> = "fix" in finding ? { fix: finding.fix } : { disturbs: finding.disturbs };
      // Drift may name the command that repairs it, and still says what that disturbs.
      if (status === "drift" && "disturbs" in finding) more.disturbs = finding.disturbs;
      this.record({ node, status, check: check ?? finding.check, subject, found, wanted, ...more });
    };
    for (const finding of shown) record(finding.held ?? "drift", finding);
    for (const finding of abridged(planned)) record("pending", finding);
    for (const notice of notices) record("warning", notice);
    for (const notice of acceptedNotices) record("accepted", notice);
  }

  facts(facts: Fact[]): void {
    for (const fact of facts) this.sink?.({ fact });
  }

  summarize(changes: Changes, progress: Progress): void {
    if (isEmpty(changes)) return;
    progress.info(describeChanges(changes).join("\n"));
    this.sink?.({ changes });
  }

  takeover(findings: Finding[], progress: Progress): void {
    if (findings.length > 0)
      progress.warn(`It differs from the spec, which pulumi up applies:\n${findings.map(describeFinding).join("\n")}`);
  }

  notBuilt(rows: Scope["rows"] = {}): void {
    for (const node of Object.values(rows))
      this.record({ node, status: "pending", subject: "set-up", found: "not built by this stack", wanted: "built" });
  }

  unseen(failure: Failure, progress: Progress): void {
    if (this.once(failure.message)) progress.warn(`Not checked. ${failure.message}`);
    if (failure instanceof NotCovered)
      this.recordFailure("warning", failure, failure.what.startsWith(MIRROR) ? "Mirror" : "Cluster");
    else this.recordFailure("unknown", failure);
  }

  refuse(failures: Failure[]): void {
    if (!this.isReview) failIfAny(failures);
    for (const failure of failures) this.recordFailure("warning", failure, "Host");
  }

  once(text: string): boolean {
    return !this.said.has(text) && Boolean(this.said.add(text));
  }

  private recordFailure(status: Status, { what, reason = "", fix }: Failure, check?: Check): void {
    const [, node = "stack", subject = what] = /^([^\s:]+): (.*)$/s.exec(what) ?? [];
    this.record({ node, status, check, subject, found: reason, wanted: "", fix });
  }

  private record(entry: Entry): void {
    const texts = mapValues(pick(entry, "subject", "found", "wanted"), (text) => this.secrets.redact(text));
    this.send({ entry: { ...entry, ...texts } });
  }

  private send(message: Message): void {
    const named = "row" in message ? message.row.name : message.entry.node;
    const at = this.hosts.find(({ name }) => name === named)?.address;
    this.sink?.({ ...message, at: at && this.secrets.redact(at) });
  }
}
