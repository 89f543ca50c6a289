import { join } from "node:path";
import { cached, checkout } from "./cache";
import { must } from "./command";

/** The commits that users may have installed. What they made must work with the working tree. */
export const RELEASES = ["811e3ac"];

/** A released commit, built with its own dependencies. It needs the checkout's history, so not a shallow clone. */
export function releasedBuild(commit: string): Promise<string> {
  return cached(`airlock-${commit}`, commit, async (folder) => {
    const tar = join(folder, "source.tar");
    await must(["git", "archive", `--output=${tar}`, commit], { cwd: checkout });
    await must(["tar", "-xf", tar], { cwd: folder });
    await must(["npm", "ci", "--prefer-offline", "--no-audit"], { cwd: folder });
  });
}
