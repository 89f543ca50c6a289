import { posix } from "node:path";
import { Failure, refusing, type Script, sh } from "../../base";
import { parsed } from "../../files/found";
import { KUBELET } from "../../files/places";
import { UNITS } from "../../files/units";
import type { Daemon, RuntimeProblem } from "../../runtime/driver";
import { DAEMONS, DRIVERS, RUNTIMES, type RuntimeKind, type RuntimeSettings, unitsOf } from "../../runtime/drivers";
import { dropInName } from "../../runtime/unit-files";
import { isJoined, membershipOf, REJOIN } from "../membership";
import { readStamp } from "../stamp";
import type { HostProbe } from "../survey/probe";
import type { Survey } from "../survey/survey";

// A runtime that the machine had before Airlock came. Docker itself always is one.

export type RuntimeChoice = Pick<RuntimeSettings, "kind" | "version" | "adopted"> & {
  /** Whether a node of a plain kubeadm cluster may be taken over. */
  adoptsCluster?: boolean;
};

function versionScript({ unit, path, isNeverBundled }: Daemon): Script {
  const ask = sh`! command -v ${posix.basename(path)} >/dev/null || ${posix.basename(path)} --version 2>&1`;
  return isNeverBundled
    ? ask
    : sh`line=; read -r line < ${`${UNITS}/${unit}`}; case $line in *Airlock*) ;; *) ${ask} ;; esac`;
}

/** Gives the version of a daemon that Airlock did not install, or "". */
export const ownVersions: HostProbe<(daemon: Daemon) => string> = {
  scripts: Object.fromEntries(DAEMONS.map((daemon) => [`own ${daemon.name}`, versionScript(daemon)])),
  of:
    ({ section }) =>
    ({ name }) =>
      / v?(\d+\.\d+\.\d+)/.exec(section(`own ${name}`))?.[1] ?? (section(`own ${name}`) && "of an unknown version"),
};

/** The units that stay when Airlock leaves. */
export function hostUnits({ kind, adopted }: RuntimeChoice): string[] {
  return RUNTIMES[kind].daemons.flatMap(({ unit, isNeverBundled }) => (adopted || isNeverBundled ? unit : []));
}

function foreignParts(choice: RuntimeChoice, survey: Survey): string[] {
  const [units, { config }] = [unitsOf(choice.kind), RUNTIMES[choice.kind]];
  const theirs = hostUnits(choice);
  const isAdopted = choice.adoptsCluster && isJoined(survey);
  return [
    ...[...units, ...(isAdopted ? [] : [KUBELET])].filter(
      (unit) => !theirs.includes(unit) && survey.units.get(unit)?.exists,
    ),
    ...(theirs.length === 0 && survey.files.has(config) ? [config] : []),
    ...(membershipOf(survey) === "empty" || isAdopted
      ? []
      : ["files of a cluster in /etc/kubernetes or /var/lib/etcd"]),
  ];
}

function changeProblem({ kind, adopted }: RuntimeChoice, { runtime, files }: Survey): RuntimeProblem | undefined {
  if (runtime !== kind)
    return [`it was set up with ${RUNTIMES[runtime].name}, and the spec says ${kind}`, `put that back, or ${REJOIN}`];
  const unit = unitsOf(kind).at(-1) ?? "";
  const [isOurs, isTheirs] = [
    files.get(`${UNITS}/${unit}`)?.text?.includes("Airlock"),
    files.has(`${UNITS}/${dropInName(unit)}`),
  ];
  return (adopted ? isOurs : isTheirs) ? ["runtime.source has changed", `put it back, or ${REJOIN}`] : undefined;
}

/** Compares the machine's runtime with the spec. A missing one is no problem if pending packages may install it. */
export function runtimeProblems(choice: RuntimeChoice, survey: Survey, hasPendingPackages: boolean): RuntimeProblem[] {
  const { kind, version, adopted } = choice;
  const { name, daemons, existingProblems } = RUNTIMES[kind];
  const isNew = !readStamp(survey, "runtime");
  const changed = !isNew && changeProblem(choice, survey);
  if (changed) return [changed];
  const foreign = isNew ? foreignParts(choice, survey).join(", ") : "";
  if (foreign)
    return [
      [
        `it has ${foreign}, which Airlock did not install`,
        "check the address, or remove those; for a runtime, set runtime.source: host; for a cluster, set adopt: true",
      ],
    ];
  if (hostUnits(choice).length === 0) return [];
  const own = ownVersions.of(survey)(daemons[0]);
  const lacking = daemons.find((each) => (adopted || each.isNeverBundled) && !ownVersions.of(survey)(each));
  if (lacking) {
    const fix = `install it, or list its packages under carry.packages${lacking.isNeverBundled ? "" : ", or set runtime.source: bundle"}`;
    return hasPendingPackages ? [] : [[`it has no ${lacking === daemons[0] ? name : lacking.name} of its own`, fix]];
  }
  const minor = (each: string): string => each.split(".").slice(0, 2).join(".");
  if (version && /^\d/.test(own) && minor(own) !== minor(version))
    return [[`its ${name} is ${own}, and the spec wants ${version}`, `set runtime.version: ${own}`]];
  return (isNew && existingProblems?.(version, survey.files)) || [];
}

export function refuseRuntime(
  name: string,
  choice: RuntimeChoice,
  survey: Survey,
  hasPendingPackages: boolean,
): Failure[] {
  return runtimeProblems(choice, survey, hasPendingPackages).map(
    ([cause, fix]) => new Failure(`${name}: Airlock cannot set up its runtime`, cause, fix),
  );
}

/** The config of a runtime that is the host's own holds settings that Airlock could not put back. */
export function isUnreadable({ path }: { path: string }, { files }: Survey): boolean {
  const driver = DRIVERS.find(({ config, isDropIn }) => config === path && !isDropIn);
  if (!driver) return false;
  const [{ unit, isNeverBundled }] = driver.daemons;
  const isHostsOwn = isNeverBundled || files.has(`${UNITS}/${dropInName(unit)}`);
  return isHostsOwn && files.has(path) && !parsed(driver, files.get(path)?.text);
}

export function refuseUnreadable(name: string, kind: RuntimeKind, survey: Survey): Failure[] {
  const { config: path, format } = RUNTIMES[kind];
  if (!isUnreadable({ path }, survey)) return [];
  return refusing(
    `${name}: ${path} is not rewritten, as the host's own settings in it would be lost`,
    `it is not valid ${format.toUpperCase()}, or is larger than 1 MiB`,
    "correct it or move it away, then run pulumi up again",
  );
}
