import { Failure, lastLines, lines, type Script, sh } from "../base";
import { type Finding, unheld } from "../drift";
import { type HostConfig, isText, type ManagedFile, type TextFile } from "../files/managed";
import { AS_STARTED } from "../files/on-start";
import { PENDING_RESTARTS, REPLACED } from "../files/places";
import { UNITS } from "../files/units";
import { RUNTIME_UNITS } from "../runtime/drivers";
import type { Shell } from "../ssh/shell";
import { DIGEST_FUNCTIONS } from "./binaries/digests";
import { installBinary, storeOf } from "./binaries/store";
import { placeFile, placeText } from "./records";
import type { HostRole } from "./stamp";

/** A slow machine takes minutes to rebuild SELinux's policy, and says nothing meanwhile. */
export const REPAIR_SECONDS = 900;

export const SET_ASIDE_FUNCTION = sh`now=$(date +%Y%m%dT%H%M%SZ)
set_aside() { [ ! -f "$1" ] || { mkdir -p ${REPLACED}/"$now"; cp -Lp --parents "$1" ${REPLACED}/"$now"; }; }`;

function placeContent({ path, text, mode, owner, group = "root", encoding }: TextFile): Script {
  if (!encoding) return placeText(path, text, mode, group);
  return placeFile(
    path,
    mode,
    group,
    sh`printf %s ${Buffer.from(text, encoding).toString("base64")} | base64 -d`,
    owner,
  );
}

/** Each file once, with the settings that are held left as they are. */
export function filesToWrite(findings: Finding[]): ManagedFile[] {
  const repairs = new Map(
    unheld(findings).flatMap(({ repair }) => (repair?.write ? [[repair.write.path, repair]] : [])),
  );
  return [...repairs].flatMap(([path, { write, mended }]) => {
    const held = findings.filter(({ held, repair }) => held && repair?.write?.path === path);
    const text = mended?.(held.flatMap(({ repair }) => repair?.setting ?? []));
    return write ? { ...write, ...(text !== undefined && { text }) } : [];
  });
}

export async function unitFailure(connection: Shell, unit: string, what: string = "does not start"): Promise<Failure> {
  const { stdout } = await connection.attempt(sh`journalctl --no-pager -q -o cat -n 200 -u ${unit}`);
  const relevant = stdout.split("\n").filter((line) => !/level=(info|debug)|^I\d{4} /.test(line));
  const log = lastLines(relevant.join("\n"), 8) || "its log is empty";
  return new Failure(
    `${connection.name}: ${unit} ${what}`,
    log,
    `see more with \`journalctl -u ${unit}\` on ${connection.name}`,
  );
}

/** Carries out the repairs of some findings. Programs come from the store of `hostRole`, so stage them first. */
export async function repairHost(connection: Shell, findings: Finding[], hostRole: HostRole): Promise<void> {
  const repairs = unheld(findings).flatMap(({ repair }) => repair ?? []);
  if (repairs.length === 0) return;
  const files = filesToWrite(findings);
  const paths = unheld(findings).flatMap(({ target, repair }) => (repair && target.kind === "file" ? target.path : []));
  const restarts = new Set(repairs.flatMap(({ restart = [] }) => restart));
  const starts = new Set(repairs.flatMap(({ start }) => start ?? []));
  const once = (when: "first" | "finally"): Script[] => [
    ...new Map(repairs.flatMap((repair) => repair[when] ?? []).map((script) => [script.text, script])).values(),
  ];
  const write = (file: ManagedFile): Script =>
    isText(file)
      ? lines(sh`set_aside ${file.path}`, placeContent(file))
      : lines(
          // A program of an earlier generation is in the store, and needs no second copy.
          sh`if [ -f ${file.path} ]; then sum=$(digest_of ${file.path}); [ -f ${storeOf(hostRole)}/"\${sum#*:}" ] || set_aside ${file.path}; fi`,
          installBinary(hostRole, file),
        );

  await connection.run(
    "write its files",
    lines(
      DIGEST_FUNCTIONS,
      SET_ASIDE_FUNCTION,
      once("first"),
      // Recorded first, so that a run which dies before the restart leaves a finding.
      [...restarts].map((unit) => placeText(`${PENDING_RESTARTS}/${unit}`, "")),
      files.map(write),
      repairs.flatMap(({ run }) => run ?? []),
      once("finally"),
      (restarts.size > 0 || paths.some((path) => path.includes(".service") || path.startsWith(`${UNITS}/`))) &&
        sh`systemctl daemon-reload`,
    ),
    { seconds: REPAIR_SECONDS },
  );
  const units = new Set([...restarts, ...starts]);
  for (const unit of new Set([...RUNTIME_UNITS.filter((each) => units.has(each)), ...[...units].sort()])) {
    const verb = starts.has(unit) ? (restarts.has(unit) ? "restart" : "start") : "try-restart";
    const script = lines(
      starts.has(unit) &&
        sh`[ ! -L ${`/run/systemd/system/${unit}`} ] || systemctl unmask --quiet --runtime ${unit}
systemctl enable --quiet ${unit}; systemctl reset-failed ${unit} 2>/dev/null || true`,
      sh`systemctl ${verb} ${unit}`,
      sh`rm -f ${`${PENDING_RESTARTS}/${unit}`}`,
    );
    if ((await connection.attempt(script, { seconds: 300 })).code !== 0) throw await unitFailure(connection, unit);
  }
}

/** Stops a config's units and removes its files. */
export function uninstall({ files, units }: Pick<HostConfig, "units"> & { files: { path: string }[] }): Script {
  return lines(
    units.map(
      (unit) => sh`systemctl disable --quiet ${unit} 2>/dev/null || true
if systemctl is-active --quiet ${unit}; then systemctl stop ${unit}; else systemctl stop ${unit} 2>/dev/null || true; fi
rm -rf ${`${PENDING_RESTARTS}/${unit}`} ${`${AS_STARTED}/${unit}`}`,
    ),
    sh`rm -f ${files.map(({ path }) => path)}`,
    sh`systemctl daemon-reload`,
  );
}
