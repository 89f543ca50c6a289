import { Failure, lastLines, lines, type Progress, sh } from "../../base";
import { differs, type Finding } from "../../drift";
import { GENERATIONS } from "../../files/places";
import type { SystemPackage } from "../../images/lock";
import type { Connection } from "../../ssh/connection";
import { isJoined } from "../membership";
import { systemOf } from "../os/systems";
import { readRecord, writeRecord } from "../records";
import { runStep } from "../steps";
import type { Survey } from "../survey/survey";
import { stagePrograms } from "./staging";
import { type OpenBundle, storedPath } from "./store";

const RECORD = `${GENERATIONS}/packages.json`;

const installedOn = (survey: Survey): string[] => readRecord<{ digests: string[] }>(survey, RECORD)?.digests ?? [];

/** The bundle's packages for this host's family that Airlock has not installed there. */
export function pendingPackages(packages: SystemPackage[], survey: Survey): SystemPackage[] {
  const { extension } = systemOf(survey) ?? {};
  return packages.filter(
    ({ name, digest }) => extension && name.toLowerCase().endsWith(extension) && !installedOn(survey).includes(digest),
  );
}

export function comparePackages(node: string, packages: SystemPackage[], survey: Survey): Finding[] {
  // A package may restart the runtime by itself.
  const disturbs = isJoined(survey) ? "runtime restart" : "nothing";
  return pendingPackages(packages, survey).flatMap(({ name }) =>
    differs({ node, target: { kind: "package", name }, wanted: "installed", disturbs }),
  );
}

/** All at once, since they may depend on each other. */
export async function installPackages(
  connection: Connection,
  pending: SystemPackage[],
  survey: Survey,
  bundle: OpenBundle,
  progress: Progress,
): Promise<void> {
  const files = pending.map(({ name, digest }) => ({ path: name, digest, mode: "600" }));
  await stagePrograms(connection, "runtime", files, { bundle }, progress);
  const digests = pending.map(({ digest }) => digest);
  const script = lines(
    sh`set -- ${digests.map((digest) => storedPath("runtime", digest))}`,
    systemOf(survey)?.install,
    writeRecord(RECORD, { digests: [...installedOn(survey), ...digests] }),
  );
  const { code, log } = await runStep(connection, "installing packages", script, progress);
  if (code === 0) return;
  const errors = log.split("\n").filter((line) => !/^(Selecting|Preparing|Unpacking|\(Reading)/.test(line));
  throw new Failure(
    `${connection.name}: cannot install ${pending.map(({ name }) => name).join(", ")}`,
    lastLines(errors.join("\n"), 10),
    "packages are installed without a repository, so list their dependencies under carry.packages too",
  );
}
