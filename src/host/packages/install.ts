import { Failure, lastLines, lines, listed, type Progress, sh } from "../../base";
import { differs, type Finding, type Repairing, unheld } from "../../drift";
import { GENERATIONS } from "../../files/places";
import type { SystemPackage } from "../../images/lock";
import type { Connection } from "../../ssh/connection";
import { stageBinaries } from "../binaries/staging";
import { type OpenBundle, storedPath } from "../binaries/store";
import { isJoined } from "../membership";
import { systemOf } from "../os/systems";
import { readRecord, writeRecord } from "../records";
import { runStep } from "../steps";
import type { Survey } from "../survey/survey";
import { installAndReadBack, statesIn } from "./formats";

const RECORD = `${GENERATIONS}/packages.json`;
/** Lines of apt that explain no failure. */
const PROGRESS = /^(Selecting|Preparing|Unpacking|\(Reading|After this operation|Get:|debconf: delaying)/;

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

/** The pending packages, without those that the drift policy holds back. */
export function packagesToInstall(
  node: string,
  packages: SystemPackage[],
  survey: Survey,
  policy: Pick<Repairing, "applyPolicy">,
): SystemPackage[] {
  return packages.filter((each) => unheld(policy.applyPolicy(comparePackages(node, [each], survey))).length > 0);
}

/** All at once, since they may depend on each other. They are recorded only when the host's package database has them. */
export async function installPackages(
  connection: Connection,
  pending: SystemPackage[],
  survey: Survey,
  bundle: OpenBundle,
  progress: Progress,
): Promise<void> {
  const system = systemOf(survey);
  const files = pending.map(({ name, digest }) => ({ path: name, digest, mode: "600" }));
  await stageBinaries(connection, "runtime", files, { bundle }, progress);
  const digests = pending.map(({ digest }) => digest);
  const script = lines(
    sh`set -- ${digests.map((digest) => storedPath("runtime", digest))}`,
    system && installAndReadBack(system),
  );
  const { code, log } = await runStep(connection, "installing packages", script, progress);
  const what = `${connection.name}: cannot install ${listed(pending.map(({ name }) => name))}`;
  if (code !== 0) {
    const errors = log.split(/[\r\n]+/).filter((line) => !PROGRESS.test(line));
    const fix = /Depends:|Breaks:|Failed dependencies|need to be removed/.test(log)
      ? "packages are installed without a repository, so list their dependencies under carry.packages too"
      : `correct that on ${connection.name}, or list a sound version under carry.packages; then run pulumi up again`;
    throw new Failure(what, lastLines(errors.join("\n"), 10), fix);
  }
  const states = statesIn(log);
  const absent = states.filter(({ state }) => state === "absent");
  if (absent.length > 0 || states.length !== pending.length)
    throw new Failure(
      what,
      absent
        .map(({ name, wanted, found }) => `afterwards ${name} is ${found || "missing"}, not ${wanted}`)
        .join("\n") || "its package database was not read back",
      "list one version of each package under carry.packages, and check that nothing on the host pins another",
    );
  await connection.run("record its packages", writeRecord(RECORD, { digests: [...installedOn(survey), ...digests] }));
  const installed = states.flatMap(({ state, name, wanted }) => (state === "installed" ? `${name} ${wanted}` : []));
  if (installed.length > 0) progress.info(`${connection.name}: installed ${listed(installed)}`);
  for (const { name, wanted, found } of states.filter(({ state }) => state === "later"))
    progress.info(`${connection.name}: it keeps ${name} ${found}, which is later than ${wanted}`);
}
