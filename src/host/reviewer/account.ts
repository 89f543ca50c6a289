import { type Script, sh } from "../../base";
import { compareHost, type Finding, strayFiles } from "../../drift";
import { type HostConfig, NOTICE, scriptFile, textFile } from "../../files/managed";
import { REVIEWER_HOME, REVIEWER_SUDO } from "../../files/places";
import type { Shell } from "../../ssh/shell";
import { sudoRs } from "../os/systems";
import type { Survey } from "../survey/survey";
import { addUser } from "../users";
import { compareLeftMasks } from "./masks";
import { REVIEWER_SCRIPT, reviewerScript } from "./script";

export const REVIEWER = "airlock-review";

/** An SSH user whose forced command answers a few fixed questions. Without a key there is no such user. */
export function renderReviewer(address: string, key?: string, hasSudoRs: boolean = false): HostConfig {
  // sudo-rs never asks for a terminal, and its visudo rejects the setting.
  const noTerminal = hasSudoRs ? "" : `Defaults:${REVIEWER} !requiretty\n`;
  // sudo drops the variable, so it goes in on standard input. Nothing else that the client sends reaches root.
  const command = `printf %.40s \\"$SSH_ORIGINAL_COMMAND\\" | sudo -n /bin/sh ${REVIEWER_SCRIPT}`;
  const files = (): HostConfig["files"] => [
    scriptFile(REVIEWER_SCRIPT, reviewerScript(address).text),
    textFile(`${REVIEWER_HOME}/.ssh/authorized_keys`, `${NOTICE}restrict,command="${command}" ${key}\n`, {
      isPublic: true,
    }),
    textFile(REVIEWER_SUDO, `${NOTICE}${noTerminal}${REVIEWER} ALL=(root) NOPASSWD: /bin/sh ${REVIEWER_SCRIPT}\n`, {
      mode: "440",
    }),
  ];
  return { files: key ? files() : [], units: [], ownedFolders: [REVIEWER_HOME], sharedFolders: ["/etc/sudoers.d"] };
}

export function compareReviewer(node: string, address: string, key: string | undefined, survey: Survey): Finding[] {
  return [
    ...compareHost(node, renderReviewer(address, key, sudoRs.of(survey)), survey),
    ...(key ? [] : compareLeftMasks(node, survey)),
  ];
}

export async function addReviewer(connection: Shell): Promise<void> {
  await connection.run("add the reviewer's user", addUser(REVIEWER, "Airlock drift review", REVIEWER_HOME));
}

export const removeReviewer = (survey: Survey): Script => sh`rm -f ${strayFiles(renderReviewer(""), survey)}`;
