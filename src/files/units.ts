import { linesFile, type TextFile } from "./managed";

export const UNITS = "/etc/systemd/system";

export type UnitSections = Record<string, Record<string, string | string[]>>;

/** Values are Airlock's own, never users' text. */
export function unitFile(name: string, sections: UnitSections): TextFile {
  const lines = Object.entries(sections).flatMap(([section, settings]) => [
    `[${section}]`,
    ...Object.entries(settings).flatMap(([key, values]) => [values].flat().map((value) => `${key}=${value}`)),
  ]);
  return linesFile(`${UNITS}/${name}`, lines, { restarts: [name], shared: true, dropIns: "systemd" });
}

/** A drop-in of Airlock's own. `name` is like `kubelet.service.d/90-airlock.conf`. */
export function dropInFile(name: string, sections: UnitSections, restarts: string[] = []): TextFile {
  return { ...unitFile(name, sections), restarts, dropIns: undefined, shared: false };
}

/** As `systemd-escape --path` gives it, for a path in ASCII. */
export function mountUnit(path: string): string {
  const escaped = path.slice(1).replace(/^\.|[^\w:./]/g, (character) => `\\x${Buffer.from(character).toString("hex")}`);
  return `${escaped.replaceAll("/", "-")}.mount`;
}

export const bindUnitPath = (folder: string): string => `${UNITS}/${mountUnit(folder)}`;

export const AFTER_NETWORK = { Wants: "network-online.target", After: "network-online.target" };
export const AT_BOOT: UnitSections = { Install: { WantedBy: "multi-user.target" } };
