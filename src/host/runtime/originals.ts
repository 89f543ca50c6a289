import { lines, type Script, sh } from "../../base";
import { blend } from "../../files/blend";
import { parsed } from "../../files/found";
import { isText, type ManagedFile, NOTICE } from "../../files/managed";
import { ORIGINALS } from "../../files/places";
import { diffText } from "../../files/settings";
import { placeText } from "../records";
import type { Survey } from "../survey/survey";

// What a machine had before Airlock came, and gets back when it leaves.

const each = (files: ManagedFile[], step: Script): Script =>
  sh`for file in ${files.map(({ path }) => path)}; do ${step}; done`;

/** Only before the first stamp, after which the files are Airlock's. */
export function keepOriginals(files: ManagedFile[]): Script {
  return lines(sh`mkdir -p ${ORIGINALS}`, each(files, sh`[ ! -f "$file" ] || cp -Lp --parents "$file" ${ORIGINALS}`));
}

/** The config without Airlock's settings, if the host's admin has changed others since the original was saved. */
export function ownersConfig(file: ManagedFile | undefined, { files }: Pick<Survey, "files">): string | undefined {
  if (!file || !isText(file) || (file.format !== "toml" && file.format !== "json")) return undefined;
  const { path, format } = file;
  const [now = "", first = format === "json" ? "{}" : ""] = [path, ORIGINALS + path].map(
    (each) => files.get(each)?.text,
  );
  const [ours, current] = [parsed(file, file.text), parsed(file, now)];
  if (!ours || !current || !parsed(file, first)) return undefined;
  const isTheirs = (setting: string): boolean => current.has(setting) && !ours.has(setting);
  if (diffText(format, blend(format, now, first, isTheirs), first).length === 0) return undefined;
  return blend(format, now, first, (setting) => isTheirs(setting) || setting === "version").replace(NOTICE, "");
}

/** Comes after Airlock's own files have gone. `config` is that of a runtime which stays. */
export function restoreOriginals(files: ManagedFile[], config: ManagedFile | undefined, survey: Survey): Script {
  const text = ownersConfig(config, survey);
  return lines(
    each(files, sh`[ ! -f ${ORIGINALS}"$file" ] || cp -p ${ORIGINALS}"$file" "$file"`),
    config && text !== undefined && placeText(config.path, text),
  );
}
