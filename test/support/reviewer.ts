import { copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { createKey } from "../lab/hosts/ssh";
import type { Lab } from "../lab/lab";

// The reviewer's side is a folder that holds the key and the baseline, and nothing else.

export const reviewerFolder = (lab: Lab) => join(lab.home, "reviewer-side");

/** Gives the value for `drift.reviewerKey`. The stack's folder gets the private key too, as `reviewer`. */
export async function createReviewerKey(lab: Lab) {
  const publicKey = await createKey(join(lab.folder, "reviewer"));
  mkdirSync(reviewerFolder(lab));
  copyFileSync(join(lab.folder, "reviewer"), join(reviewerFolder(lab), "reviewer"));
  return publicKey;
}

export const writeBaseline = (lab: Lab, file = "site.json", ...flags: string[]) =>
  lab.must(["airlock", "baseline", "--out", join(reviewerFolder(lab), file), ...flags]);

/** `airlock drift` with no PATH, and so no Pulumi, and with no state, passphrase, bundle or known hosts. */
export function reviewerCommand(lab: Lab, ...flags: string[]): [argv: string[], { cwd: string }] {
  const cwd = reviewerFolder(lab);
  const airlock = ["env", "-i", `HOME=${cwd}`, "PATH=", process.execPath, join(lab.home, "bin/airlock")];
  return [[...airlock, "drift", "--key=reviewer", ...flags], { cwd }];
}

export const asReviewer = (lab: Lab, ...flags: string[]) => lab.run(...reviewerCommand(lab, ...flags));
