import { familyOf, isAddress, lines, type Script, sh, wordsIn } from "../../../base";
import {
  compareHost,
  type Disruption,
  differs,
  type Finding,
  finding,
  podDisruption,
  type Repair,
} from "../../../drift";
import { bytewise, type FoundFile, type FoundHost } from "../../../files/found";
import { type TextFile, textFile } from "../../../files/managed";
import { KUBELET, OS_RECORD, OS_WATCHED, sysctlPath } from "../../../files/places";
import { type Block, HOSTS_FILE, unitAt, withBlock } from "../../../render/os";
import { REGISTRY_UNITS } from "../../../render/registry";
import { MODULES } from "../../../render/runtime";
import { RUNTIME_UNITS } from "../../../runtime/drivers";
import type { OsSettings } from "../../../spec/file/os";
import { isStaticPod, KUBERNETES_SYSCTLS } from "../../../spec/names";
import type { HostRole } from "../../stamp";
import type { Survey } from "../../survey/survey";
import { systemOf } from "../systems";
import { COPY_FUNCTIONS, copyIn, listOf, OS_ORIGINALS, type OsRecord, readOsRecord } from "./record";
import { type FoundPath, type OsState, osState } from "./state";
import { type WantedOs, wantedOs, watchedFor } from "./wanted";

/** A finding about `os`. Its static pods restart after its repair. */
export interface OsFinding extends Finding {
  pods?: string[];
}

const DISRUPTIONS: [Disruption, (name: string) => boolean][] = [
  ["API server restart", (name) => isStaticPod(name) && podDisruption(name) === "API server restart"],
  ["control plane pod restart", isStaticPod],
  ["runtime restart", (name) => RUNTIME_UNITS.includes(name)],
  ["kubelet restart", (name) => name === KUBELET],
  ["mirror restart", (name) => REGISTRY_UNITS.includes(name)],
  ["service restart", () => true],
];

/** Only what runs is restarted, so one `os` can name a static pod for all machines. */
function restarting(found: Finding, names: string[] = [], survey: Survey): OsFinding {
  const isActive = (name: string): boolean =>
    (osState.of(survey).unit(name) ?? survey.units.get(name))?.state === "active";
  const pods = names.filter((name) => isStaticPod(name) && survey.staticPods.has(name));
  const restart = names.filter((name) => !isStaticPod(name) && isActive(name));
  const rows = [...pods, ...restart].map((name) => DISRUPTIONS.find(([, holds]) => holds(name)));
  const [disturbs = "nothing", ...alsoDisturbs] = DISRUPTIONS.filter((row) => rows.includes(row)).map(([kind]) => kind);
  return { ...found, disturbs, alsoDisturbs, pods, repair: { ...found.repair, restart } };
}

/** An owner that the spec gives by number is compared by number. */
function asFound({ owner = "root", group = "root", mode }: TextFile, found: FoundPath): FoundFile {
  if (found.type === "link") return { mode, owner: `${owner}:${group}`, digest: "a symbolic link" };
  const accounts = [owner, group].map((each, at) => (/^\d+$/.test(each) ? found.numbers : found.names)[at]);
  return { ...found, owner: accounts.join(":") };
}

function compareFiles(node: string, { files, units }: WantedOs, survey: Survey): OsFinding[] {
  const state = osState.of(survey);
  const host: FoundHost = {
    files: new Map(survey.files),
    units: new Map(units.flatMap((name) => (state.unit(name) ? [[name, state.unit(name)] as never] : []))),
    started: new Map(),
  };
  for (const file of files) {
    const found = state.path(file.path);
    if (found?.type.includes("file") || found?.type === "link") host.files.set(file.path, asFound(file, found));
    else host.files.delete(file.path);
  }
  const restartsOf = new Map(files.map(({ path, restarts }) => [path, restarts]));
  const plain = files.map((file) => ({ ...file, restarts: [] }));
  return compareHost(node, { files: plain, units }, host).map((each) =>
    each.repair?.write ? restarting(each, restartsOf.get(each.repair.write.path), survey) : each,
  );
}

function rewriting({ path, lines }: Block, found: FoundPath | undefined): TextFile {
  const { mode = "644", numbers: [owner, group] = ["0", "0"] } = found?.type === "file" ? found : {};
  return textFile(path, withBlock(bytewise(found ?? {}), lines), { mode, owner, group, encoding: "latin1" });
}

/** As the resolver reads it: the first line with the name wins. */
export function addressIn(hosts: string, name: string, family: number): string | undefined {
  const rows = hosts.split("\n").map((line) => wordsIn(line.replace(/#.*/s, "").toLowerCase()));
  return rows.find(([ip = "", ...names]) => names.includes(name) && isAddress(ip) && familyOf(ip) === family)?.[0];
}

function compareBlock(node: string, block: Block, os: OsSettings, survey: Survey): OsFinding[] {
  const { path, lines, restarts } = block;
  const found = osState.of(survey).path(path);
  // A file that was not read whole is never written.
  if (found?.type !== "missing" && !(found?.type === "file" && found.bytes)) return [];
  const [text, repair] = [bytewise(found ?? {}), { write: rewriting(block, found) }];
  const entries = Object.entries(path === HOSTS_FILE ? os.hostsEntries : {}).flatMap(([name, wanted]) =>
    differs({
      node,
      target: { kind: "hostsEntry", name },
      found: addressIn(text, name, familyOf(wanted)),
      wanted,
      repair,
    }),
  );
  // Others may move the block, or write around it.
  const isWhole = lines.length > 0 ? text.includes(withBlock("", lines)) : text === repair.write.text;
  if (entries.length > 0 || isWhole) return entries;
  const target = { kind: "file", path, setting: "Airlock's lines" } as const;
  const values =
    lines.length > 0 ? { found: "other ones", wanted: lines.join("; ") } : { found: "present", wanted: "absent" };
  return [restarting(finding({ node, target, ...values, repair, essential: lines.length === 0 }), restarts, survey)];
}

export const setSysctl = (name: string, value: string): Script => sh`printf '%s\n' ${value} > ${sysctlPath(name)}`;

/** Modules come first, since some parameters exist only with their module. */
function compareKernel(node: string, { modules, sysctls }: OsSettings, state: OsState): Finding[] {
  const orSay = (command: Script, what: string): Repair => ({ run: sh`${command} || { echo ${what} >&2; exit 1; }` });
  return [
    ...modules.flatMap((name) => {
      const found = state.answer(`module ${name}`) === "loaded" ? "loaded" : "not loaded";
      const repair = orSay(sh`modprobe ${name}`, `the module ${name} of os.modules does not load`);
      return differs({ node, target: { kind: "kernelModule", name }, found, wanted: "loaded", repair });
    }),
    ...Object.entries(sysctls).flatMap(([name, wanted]) => {
      const repair = orSay(setSysctl(name, wanted), `the kernel does not take ${name} = ${wanted} of os.sysctls`);
      return differs({
        node,
        target: { kind: "sysctl", name },
        found: state.sysctl(name) ?? undefined,
        wanted,
        repair,
      });
    }),
  ];
}

export function refreshTrust(survey: Survey): Script {
  return sh`(umask 022; ${systemOf(survey)?.trustStore.command ?? "false"}) > /dev/null`;
}

function compareTrust(node: string, { authorities, files }: WantedOs, survey: Survey): OsFinding[] {
  const repair = { finally: refreshTrust(survey) };
  return files.flatMap(({ path, restarts }) => {
    if (!authorities.has(path) || osState.of(survey).answer(`trusted ${authorities.get(path)}`)) return [];
    const target = { kind: "trustedCa", name: path } as const;
    return restarting(finding({ node, target, found: "not trusted", wanted: "trusted", repair }), restarts, survey);
  });
}

/** The units that came with `os.files` and go with it. They are stopped, as nothing would be left to manage them by. */
export function unitsEnding(record: OsRecord | undefined, { files }: WantedOs): string[] {
  return Object.entries(record?.files ?? {}).flatMap(([path, { existed }]) =>
    existed || files.some((file) => file.path === path) ? [] : (unitAt(path) ?? []),
  );
}

/** What has left the spec. A kernel may refuse to go back before its next boot, which is read back and told. */
function compareLeft(node: string, os: OsSettings, wanted: WantedOs, record: OsRecord, survey: Survey): OsFinding[] {
  const left = (target: Finding["target"], repair: Repair): Finding =>
    finding({ node, target, found: "as Airlock set it", wanted: "as it was before", repair, essential: true });
  const gone = <T>(all: Record<string, T>, staying: string[]): [string, T][] =>
    Object.entries(all).filter(([name]) => !staying.includes(name));
  const pathsOf = (some: { path: string }[]): string[] => some.map(({ path }) => path);
  const refresh = refreshTrust(survey);
  const ending = unitsEnding(record, wanted);
  return [
    ...ending.flatMap((name) =>
      osState.of(survey).unit(name)?.exists
        ? left({ kind: "unit", name }, { run: sh`systemctl --quiet disable ${name}; systemctl stop ${name}` })
        : [],
    ),
    ...gone(record.files, pathsOf(wanted.files)).map(([path, { restarts = [], existed, secret, isAuthority }]) => {
      const run = lines(!secret && sh`set_aside ${path}`, sh`put_back ${copyIn(OS_ORIGINALS, path)} ${path}`);
      const repair = { first: COPY_FUNCTIONS, run, ...(isAuthority && { finally: refresh }) };
      // A static pod that still names the file would not start without it.
      const units = restarts.filter((name) => (isStaticPod(name) ? existed : !ending.includes(name)));
      return restarting(left({ kind: "file", path }, repair), units, survey);
    }),
    ...gone(record.blocks, pathsOf(wanted.blocks)).flatMap(([path, { restarts }]) =>
      compareBlock(node, { path, lines: [], restarts }, { ...os, hostsEntries: {} }, survey),
    ),
    ...gone(record.sysctls, Object.keys(os.sysctls)).map(([name, value]) =>
      left({ kind: "sysctl", name }, { run: sh`${setSysctl(name, value)} || true` }),
    ),
    ...gone(record.modules, os.modules).flatMap(([name, wasLoaded]) =>
      wasLoaded ? [] : left({ kind: "kernelModule", name }, { run: sh`modprobe -r ${name} || true` }),
    ),
    ...gone(record.units, wanted.units).flatMap(([name, { wasActive, wasEnabled }]) => {
      const verbs = [...(wasEnabled ? [] : ["disable"]), ...(wasActive ? [] : ["stop"])];
      const run = sh`for verb in ${verbs}; do systemctl --quiet "$verb" ${name}; done`;
      return verbs.length > 0 && osState.of(survey).unit(name)?.exists ? left({ kind: "unit", name }, { run }) : [];
    }),
  ];
}

/** The record for `os`. What is new in it gets its present value as the one to go back to. */
export function recordFor(owner: HostRole, os: OsSettings, survey: Survey): OsRecord {
  const [wanted, earlier, state] = [wantedOs(os, survey), readOsRecord(survey), osState.of(survey)];
  const byName = <T>(
    names: string[],
    kept: Record<string, T> | undefined,
    now: (name: string) => T | undefined,
  ): Record<string, T> =>
    Object.fromEntries(
      names.flatMap((name) =>
        [kept?.[name] ?? now(name)].flatMap((value) => (value === undefined ? [] : [[name, value]])),
      ),
    );
  // A node goes on needing some, whether or not `os` states them.
  const toPutBack = (names: string[], needed: string[]): string[] =>
    names.filter((name) => owner === "registry" || !needed.includes(name));
  return {
    owner,
    files: Object.fromEntries(
      wanted.files.map(({ path, restarts, secret }) => {
        const existed = earlier?.files[path]?.existed ?? state.path(path)?.type !== "missing";
        return [path, { restarts, existed, secret, isAuthority: wanted.authorities.has(path) }];
      }),
    ),
    blocks: Object.fromEntries(wanted.blocks.map(({ path, restarts }) => [path, { restarts }])),
    sysctls: byName(
      toPutBack(Object.keys(os.sysctls), KUBERNETES_SYSCTLS),
      earlier?.sysctls,
      (name) => state.sysctl(name) ?? undefined,
    ),
    modules: byName(
      toPutBack(os.modules, MODULES),
      earlier?.modules,
      (name) => state.answer(`module ${name}`) === "loaded",
    ),
    units: byName(wanted.units, earlier?.units, (name) => ({
      wasActive: state.unit(name)?.state === "active",
      wasEnabled: state.unit(name)?.enablement === "enabled",
    })),
  };
}

/** `owner` is who the record should name. */
export function compareOs(node: string, owner: HostRole, os: OsSettings, survey: Survey): OsFinding[] {
  const [wanted, record] = [wantedOs(os, survey), readOsRecord(survey)];
  const isCurrent = record?.owner === owner && survey.files.get(OS_WATCHED)?.text === listOf(watchedFor(os, survey));
  return [
    ...(record ? compareLeft(node, os, wanted, record, survey) : []),
    ...compareFiles(node, wanted, survey),
    ...wanted.blocks.flatMap((block) => compareBlock(node, block, os, survey)),
    ...compareKernel(node, os, osState.of(survey)),
    ...compareTrust(node, wanted, survey),
    ...differs({
      node,
      target: { kind: "file", path: OS_RECORD },
      found: record && (isCurrent ? "up to date" : "outdated"),
      wanted: "up to date",
      essential: true,
    }),
  ];
}
