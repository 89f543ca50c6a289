import { appendFileSync } from "node:fs";
import { type Failure, failIfAny, isTree, mapValues, type Progress, pick, type Secrets } from "../base";
import { abridged, type Check, describeFinding, type Finding, NEEDS, type Notice, unheld } from "../drift";
import type { Inputs, Scope } from "../resources/resource-type";
import { type Changes, describeChanges, isEmpty } from "../review/changes";
import type { Entry, Message, Row, Status } from "../review/report";
import type { Host } from "../ssh/host";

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

function hostsIn(value: unknown): Host[] {
  if (isTree(value) && value.ssh && typeof value.address === "string") return [value as unknown as Host];
  return isTree(value) || Array.isArray(value) ? Object.values(value).flatMap(hostsIn) : [];
}

/** Tells the user what was found: in Pulumi's display, and in the file that `airlock drift` has asked for, if any. */
export class Reporter {
  constructor(
    private readonly secrets: Secrets,
    private readonly file?: string,
    private readonly said: Set<string> = new Set(),
    private readonly hosts: Host[] = [],
  ) {}

  /** For one resource, whose machines it then knows by name. */
  about({ access }: Inputs): Reporter {
    return this.isReview ? new Reporter(this.secrets, this.file, this.said, hostsIn(access)) : this;
  }

  /** A review goes on past every refusal, so that one hides no finding. */
  get isReview(): boolean {
    return Boolean(this.file);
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

  summarize(changes: Changes, progress: Progress): void {
    if (isEmpty(changes)) return;
    progress.info(describeChanges(changes).join("\n"));
    if (this.file) appendFileSync(this.file, `${JSON.stringify({ changes })}\n`);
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
    this.recordFailure("unknown", failure);
  }

  refuse(failures: Failure[]): void {
    if (!this.isReview) failIfAny(failures);
    for (const failure of failures) this.recordFailure("warning", failure);
  }

  once(text: string): boolean {
    return !this.said.has(text) && Boolean(this.said.add(text));
  }

  private recordFailure(status: Status, { what, reason = "", fix }: Failure): void {
    const [, node = "stack", subject = what] = /^([^\s:]+): (.*)$/s.exec(what) ?? [];
    const check = status === "unknown" ? undefined : "Host";
    this.record({ node, status, check, subject, found: reason, wanted: "", fix });
  }

  private record(entry: Entry): void {
    const texts = mapValues(pick(entry, "subject", "found", "wanted"), (text) => this.secrets.redact(text));
    this.send({ entry: { ...entry, ...texts } });
  }

  private send(message: Message): void {
    const named = "row" in message ? message.row.name : message.entry.node;
    const at = this.hosts.find(({ name }) => name === named)?.address;
    if (this.file) appendFileSync(this.file, `${JSON.stringify({ ...message, at: at && this.secrets.redact(at) })}\n`);
  }
}
