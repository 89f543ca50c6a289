import { X509Certificate } from "node:crypto";
import { type Failure, oneLine, refusing } from "../../../base";
import { diffDropIns, type Notice, notice } from "../../../drift";
import { isText, type ManagedFile } from "../../../files/managed";
import { KUBELET } from "../../../files/places";
import { UNITS } from "../../../files/units";
import { userFile } from "../../../render/os";
import { REGISTRY_UNITS } from "../../../render/registry";
import { RUNTIME_UNITS } from "../../../runtime/drivers";
import type { OsFile, OsSettings } from "../../../spec/file/os";
import { isStaticPod, STATIC_PODS } from "../../../spec/names";
import { formatPath } from "../../../spec/problems";
import type { Survey } from "../../survey/survey";
import { systemOf } from "../systems";
import { readOsRecord } from "./record";
import { type FoundPath, type OsState, osState } from "./state";
import { wantedOs } from "./wanted";

// What only the machine can tell about an `os`.

type Fault = [place: string, cause: string, fix: string];

const OWN_UNITS = [KUBELET, ...RUNTIME_UNITS, ...REGISTRY_UNITS];
const OBSTACLES: Partial<Record<FoundPath["type"], string>> = {
  other: "a folder or a device is at that path",
  blocked: "a part of that path is a file, and not a folder",
};
const IN_TWO_STEPS = "remove that with one pulumi up, and add this with the next";
const placeOfFile = (path: string): string => `the file ${oneLine(path)} of os.files`;

function lackedByFile(path: string, file: OsFile, os: OsSettings, state: OsState): Fault[] {
  const accounts = [["user", file.owner] as const, ["group", file.group] as const];
  const isUnknownUnit = (name: string): boolean =>
    !isStaticPod(name) && !OWN_UNITS.includes(name) && !os.files[`${UNITS}/${name}`] && !state.unit(name)?.exists;
  return [
    ...accounts
      .filter(([kind, name]) => state.answer(`${kind} ${name}`) === "")
      .map(
        ([kind, name]): Fault => [
          placeOfFile(path),
          `the machine has no ${kind} ${name}`,
          "correct it, or give a number",
        ],
      ),
    ...(file.restarts ?? [])
      .filter(isUnknownUnit)
      .map(
        (name): Fault => [
          placeOfFile(path),
          `the machine has no unit ${name} to restart`,
          `correct restarts, or move the file to the os of the nodes that have the unit; the static pods are ${STATIC_PODS.join(", ")}`,
        ],
      ),
  ];
}

/** A package could bring each of these. */
function lacked(os: OsSettings, survey: Survey): Fault[] {
  const state = osState.of(survey);
  const tool = systemOf(survey)?.trustStore.command[0];
  const faults: (Fault | false)[] = [
    ...Object.entries(os.files).flatMap(([path, file]) => lackedByFile(path, file, os, state)),
    ...os.modules.map(
      (name): Fault | false =>
        state.answer(`module ${name}`) === "missing" && [
          `${name} of os.modules`,
          "its kernel has no such module",
          "correct the name, or add the module's package to carry.packages",
        ],
    ),
    os.trustedCas.length > 0 &&
      !(tool && state.answer(`tool ${tool}`)) && [
        "os.trustedCaFiles",
        tool ? `the machine has no ${tool}` : "Airlock does not know the trust store of its Linux distribution",
        tool ? "add ca-certificates to carry.packages" : "put the certificate there with os.files",
      ],
    os.timeServers !== undefined &&
      wantedOs(os, survey).units.length === 0 && [
        "os.timeServers",
        "the machine has no chrony, ntpd or systemd-timesyncd",
        "add chrony to carry.packages",
      ],
  ];
  const awaitsModule = os.modules.some((name) => state.answer(`module ${name}`) !== "loaded");
  const sysctls = Object.keys(awaitsModule ? {} : os.sysctls).filter((name) => state.sysctl(name) === null);
  return [
    ...faults.filter((fault) => fault !== false),
    ...sysctls.map(
      (name): Fault => [
        formatPath(["os", "sysctls", name]),
        "its kernel has no such parameter, or none that can be read",
        "correct the name; if a module brings it, add that to os.modules",
      ],
    ),
  ];
}

function obstacles(os: OsSettings, survey: Survey): Fault[] {
  const [state, { blocks, files }] = [osState.of(survey), wantedOs(os, survey)];
  const record = readOsRecord(survey);
  const shared = [...blocks, ...files.filter(({ path, secret }) => !os.files[path] && !secret)].map(({ path }) => path);
  const isTwice = (path: string): boolean =>
    shared.includes(path) || files.filter((each) => each.path === path).length > 1;
  return [
    ...Object.keys(os.files).flatMap((path): Fault[] => {
      const obstacle = OBSTACLES[state.path(path)?.type ?? "missing"];
      if (obstacle) return [[placeOfFile(path), obstacle, "correct the path"]];
      const above = Object.keys(os.files).find((other) => path.startsWith(`${other}/`));
      if (above) return [[placeOfFile(path), `${oneLine(above)} is one of the files too`, "remove one of the two"]];
      if (record?.blocks[path])
        return [[placeOfFile(path), "hostsEntries or timeServers still has lines in it", IN_TWO_STEPS]];
      return isTwice(path)
        ? [[placeOfFile(path), "hostsEntries or timeServers changes that file too", "remove one of the two"]]
        : [];
    }),
    ...blocks.flatMap(({ path }): Fault[] => {
      if (record?.files[path] && !os.files[path])
        return [[`its lines in ${path}`, "os.files still has the whole file", IN_TWO_STEPS]];
      const { type, bytes } = state.path(path) ?? {};
      const cause = type === "file" ? "it is larger than 1 MiB" : "it is a link, or no file";
      return type === "missing" || (type === "file" && bytes)
        ? []
        : [[`its lines in ${path}`, cause, "give the whole file in os.files"]];
    }),
  ];
}

const failuresOf = (node: string, faults: Fault[]): Failure[] =>
  faults.flatMap(([place, cause, fix]) => refusing(`${node}: cannot set ${place}`, cause, fix));

/** With `awaitsPackages`, what the machine lacks is judged after they are installed. */
export function refuseOs(node: string, os: OsSettings, survey: Survey, awaitsPackages: boolean): Failure[] {
  return failuresOf(node, [...obstacles(os, survey), ...(awaitsPackages ? [] : lacked(os, survey))]);
}

/** Each run would undo such a file for the sake of Airlock's own, and then write it again. */
export function refuseOverrides(node: string, os: OsSettings, own: ManagedFile[]): Failure[] {
  const theirs = new Map(
    Object.entries(os.files).map(([path, file]) => [
      path,
      { mode: file.mode, owner: "", text: userFile(path, file).text },
    ]),
  );
  const faults = own.filter(isText).flatMap((file): Fault[] => {
    if (theirs.has(file.path)) return [[placeOfFile(file.path), "Airlock manages this path itself", "choose another"]];
    return diffDropIns(file, theirs).map(({ path, setting }) => [
      placeOfFile(path),
      `it overrides ${oneLine(setting)} of ${file.path}, which Airlock manages`,
      "remove that setting; use runtime.settings, kubelet or os.sysctls for it",
    ]);
  });
  return failuresOf(node, faults);
}

export function noticeExpiredCas(node: string, { trustedCas }: OsSettings, { clockOffset }: Survey): Notice[] {
  return trustedCas.flatMap((pem) => {
    const { subject, validTo } = new X509Certificate(pem);
    if (Date.parse(validTo) > Date.now() + clockOffset * 1000) return [];
    const target = { kind: "trustedCa", name: subject.replaceAll("\n", ", ") } as const;
    return notice({
      node,
      target,
      found: `expired on ${validTo}`,
      wanted: "valid",
      fix: "replace it in os.trustedCaFiles",
    });
  });
}
