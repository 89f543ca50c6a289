import { Failure, sha256 } from "../../base";
import { Unreachable } from "../../ssh/host";
import type { Result } from "../../ssh/shell";
import { LockingConnection } from "../lock";
import { sectionsIn } from "../survey/parse";
import { MAX_FILE_BYTES, SURVEY_FORMAT } from "../survey/script";
import type { Survey } from "../survey/survey";
import { readSurvey, SURVEY_SECONDS } from "../survey/take";
import { QUERY_SECONDS, type QueryName } from "./queries";
import { MASKED_FORMAT, NO_MASKS, REVIEWER_SCRIPT } from "./script";

/** sed has printed each file's path, and then its content in as many records as it has NULs. */
function splitTexts(encoded: string, paths: string[]): Map<string, string> {
  const texts = new Map<string, string[]>();
  const known = new Set(paths);
  let parts: string[] = [];
  for (const record of Buffer.from(encoded, "base64").toString().split("\0")) {
    if (!known.has(record)) parts.push(record);
    else {
      parts = [];
      texts.set(record, parts);
    }
  }
  return new Map([...texts].map(([path, all]) => [path, all.join("\0")]));
}

/** The output of the usual survey, for files that have placeholders where the host has secrets. */
function asUsualSurvey(output: string): string {
  const entries = sectionsIn(output);
  const sections = new Map(entries);
  const paths = entries.flatMap(([name]) => (name.startsWith("text ") ? name.slice("text ".length) : []));
  const texts = splitTexts(sections.get("masked texts") ?? "", paths);
  const textOf = (path: string): string => {
    const instead = sections.get(`instead ${path}`);
    if (instead === undefined) return texts.get(path) ?? "";
    if (path === REVIEWER_SCRIPT) return Buffer.from(instead, "base64").toString();
    if (!path.endsWith("/SHA256SUMS")) return instead;
    return [...instead.matchAll(/^(.*): OK$/gm)].map(([, intact = ""]) => sha256(texts.get(intact) ?? "")).join("\n");
  };
  const contents: Buffer[] = [];
  const restated = entries.map(([name, facts]) => {
    if (name === "format") return [name, `${SURVEY_FORMAT}\n`];
    if (!name.startsWith("text ")) return [name, facts];
    const [, placement, size] = /^(.*) (\d+)$/s.exec(facts) ?? [];
    const isLarge = Number(size) > MAX_FILE_BYTES;
    const bytes = isLarge ? Buffer.alloc(MAX_FILE_BYTES) : Buffer.from(textOf(name.slice("text ".length)));
    contents.push(bytes.subarray(0, MAX_FILE_BYTES));
    return [name, `${placement} ${isLarge ? size : bytes.length}`];
  });
  return [...restated, ["texts", Buffer.concat(contents).toString("base64")]].flat().join("\0");
}

/** The reviewer's login, which runs no script. It can only choose among the questions that the host answers. */
export class ReviewerConnection extends LockingConnection {
  override attempt(): Promise<Result> {
    const fix = "use the usual SSH user";
    return Promise.reject(new Unreachable(`${this.name}: the reviewer cannot run scripts`, "its key is limited", fix));
  }

  /** A machine that no `pulumi up` has reached since the reviewer got masks still prints its secrets. */
  survey(mayBeInClear: boolean): Promise<Survey> {
    return readSurvey(this.name, async () => {
      const { stdout } = await this.choose("survey", SURVEY_SECONDS);
      if (stdout.startsWith(`format\0${MASKED_FORMAT}\n`)) return asUsualSurvey(stdout);
      if (stdout.startsWith(`format\0${NO_MASKS}`))
        throw this.cannotInspect("it lacks the masks that keep its secrets from the reviewer");
      if (mayBeInClear) return stdout;
      throw this.cannotInspect("the reviewer there runs the inspection script of another Airlock release");
    });
  }

  /** Undefined if the host's script is too old to know the question. */
  async ask(query: QueryName): Promise<string | undefined> {
    const { stdout } = await this.choose(query, QUERY_SECONDS[query] ?? SURVEY_SECONDS);
    const head = `query\0${query}\0`;
    return stdout.startsWith(head) ? stdout.slice(head.length) : undefined;
  }

  private cannotInspect(cause: string): Failure {
    return new Failure(`${this.name}: cannot inspect the host`, cause, "run pulumi up as the usual SSH user");
  }
}
