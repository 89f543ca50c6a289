import { lines, type Script, sh } from "../../base";
import { blend } from "../../files/blend";
import { diffText } from "../../files/diff";
import { parsed } from "../../files/found";
import { isText, type ManagedFile, NOTICE } from "../../files/managed";
import { ORIGINALS } from "../../files/places";
import { placeText } from "../records";
import type { Survey } from "../survey/survey";

// What a machine had before Airlock came, and gets back when it leaves.

/** Only while the files are not yet Airlock's. A link stays a link, since k3s and others install binaries as links. */
export function saveOriginals(paths: string[], folder: string = ORIGINALS): Script {
  return sh`mkdir -p ${folder}
for file in ${paths}; do
  if [ -f "$file" ] || [ -L "$file" ]; then cp -a --remove-destination --parents "$file" ${folder}; fi
done`;
}

/** Not with `cp -a`, which would bring the SELinux label that a file got among the originals. */
export function putBackOriginals(paths: string[], folder: string = ORIGINALS): Script {
  return sh`for file in ${paths}; do
  if [ -f ${folder}"$file" ] || [ -L ${folder}"$file" ]; then cp -Pp --remove-destination ${folder}"$file" "$file"; fi
done`;
}

/** Of a runtime's `config` it saves the content, even if that is behind a link, since surveys read the saved copy. */
export function keepOriginals(files: ManagedFile[], config: string, folder: string = ORIGINALS): Script {
  const paths = files.map(({ path }) => path);
  return lines(
    saveOriginals(
      paths.filter((path) => path !== config),
      folder,
    ),
    paths.includes(config) && sh`[ ! -f ${config} ] || cp -Lp --parents ${config} ${folder}`,
  );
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
    putBackOriginals(files.map(({ path }) => path)),
    config && text !== undefined && placeText(config.path, text),
  );
}
