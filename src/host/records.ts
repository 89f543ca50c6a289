import { posix } from "node:path";
import { isTree, jsonIn, requireFormat, type Script, sh } from "../base";
import { STATE } from "../files/places";
import type { Survey } from "./survey/survey";

const RECORD_FORMAT = 1;

/** A damaged record counts as none. One from a later release is refused. */
export function readRecord<T>(survey: Survey, path: string, format: number = RECORD_FORMAT): T | undefined {
  const record = jsonIn(survey.files.get(path)?.text);
  if (!isTree(record)) return undefined;
  requireFormat(`${path} on a host`, record.format, format);
  return record as T;
}

/** Puts what `produce` prints in place in one step, and on the disk, so that a power cut leaves the old file or the new. */
export function placeFile(path: string, mode: string, group: string, produce: Script, owner: string = "root"): Script {
  const folder = posix.dirname(path);
  // The leading dot keeps the kubelet and containerd from reading it half-written.
  const temporary = `${folder}/.airlock-${posix.basename(path)}.new`;
  return sh`(umask ${path.startsWith(STATE) ? "077" : "022"}; mkdir -p ${folder})
rm -f ${temporary}
${produce} > ${temporary}
chown ${`${owner}:${group}`} ${temporary}
chmod ${mode} ${temporary}
sync ${temporary}
mv -fT ${temporary} ${path}
sync ${folder}`;
}

/** `printf` is part of the shell, so the text shows in no process's arguments. */
export function placeText(path: string, text: string, mode: string = "600", group: string = "root"): Script {
  return placeFile(path, mode, group, sh`printf %s ${text}`);
}

export function writeRecord(path: string, record: object, format: number = RECORD_FORMAT): Script {
  return placeText(path, `${JSON.stringify({ ...record, format })}\n`);
}
