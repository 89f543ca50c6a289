import { existsSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { onPath } from "../command";
import { condaPrograms } from "../sources/conda";
import { goPrograms } from "../sources/go";
import { officialPulumi } from "../sources/official";
import type { Source } from "../sources/source";

export const pulumiVersions = { oldest: "3.125.0", current: "3.277.0" };
export type PulumiChoice = keyof typeof pulumiVersions;

export const hasLanguageHost = (folder: string) => existsSync(join(folder, "pulumi-language-nodejs"));

/** The folder that holds the `pulumi` to use. */
export async function pulumiFolder(source: Source, choice?: PulumiChoice): Promise<string> {
  const installed = choice ? undefined : onPath("pulumi");
  const folder = installed && dirname(realpathSync(installed));
  if (folder && hasLanguageHost(folder)) return folder;

  const version = pulumiVersions[choice ?? "oldest"];
  if (source === "official") return officialPulumi(version);
  if (choice !== "current") return condaPrograms("pulumi-core", version);
  return goPrograms({
    name: "pulumi",
    version,
    commands: ["github.com/pulumi/pulumi/pkg/v3/cmd/pulumi"],
    versionVariable: "github.com/pulumi/pulumi/sdk/v3/go/common/version.Version",
  });
}
