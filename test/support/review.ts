import { expect } from "vitest";
import type { Report } from "../../src/review/report";
import type { Lab, Result } from "../lab/lab";
import { asReviewer } from "./reviewer";

export * from "./reviewer";

function parsed({ code, stdout, stderr }: Result) {
  expect(stdout, stderr).not.toBe("");
  const report: Report = JSON.parse(stdout);
  return { code, report, lines: report.findings.map(({ status, nodes, subject }) => `${status} ${nodes}: ${subject}`) };
}

export const reviewByPreview = async (lab: Lab, ...flags: string[]) =>
  parsed(await lab.run(["airlock", "drift", "--format=json", ...flags]));

export const reviewByBaseline = async (lab: Lab, file = "site.json") =>
  parsed(await asReviewer(lab, "--format=json", "--baseline", file));

/** Reviews by a preview with the administrator's login, by one with the reviewer's, and from the baseline. */
export async function expectSameFindings(lab: Lab) {
  const [plain, withKey, fromBaseline] = await Promise.all([
    reviewByPreview(lab),
    reviewByPreview(lab, "--key=reviewer"),
    reviewByBaseline(lab),
  ]);
  expect.soft(fromBaseline.report.findings).toEqual(withKey.report.findings);
  // The values differ where one has a secret's placeholder.
  expect.soft(fromBaseline.lines.toSorted()).toEqual(plain.lines.toSorted());
  expect.soft([fromBaseline.code, fromBaseline.report.rows]).toEqual([plain.code, plain.report.rows]);
  return fromBaseline;
}

/** What the reviewer's key gets from a host when it sends `word` as its command. */
export function askAsReviewer(lab: Lab, host: string, word: string) {
  const login = lab
    .sshCommand(host)
    .map((part) => part.replace(lab.privateKeyFile, "reviewer").replace("root@", "airlock-review@"));
  return lab.run([...login, word]);
}
