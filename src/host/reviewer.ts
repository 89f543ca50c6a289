import { sh } from "../base";
import { compareHost, type Finding } from "../drift";
import { type HostConfig, NOTICE, scriptFile, textFile } from "../files/managed";
import { REVIEWER_HOME, REVIEWER_SUDO } from "../files/places";
import { announced } from "../ssh/connection";
import type { Shell } from "../ssh/shell";
import { sudoRs } from "./os/systems";
import { surveyScript } from "./survey/script";
import type { Survey } from "./survey/survey";

export const REVIEWER = "airlock-review";

/** An SSH user whose forced command is the survey. Without a key there is no such user. */
export function renderReviewer(address: string, key?: string, hasSudoRs: boolean = false): HostConfig {
  // sudo-rs never asks for a terminal, and its visudo rejects the setting.
  const noTerminal = hasSudoRs ? "" : `Defaults:${REVIEWER} !requiretty\n`;
  const script = `${REVIEWER_HOME}/survey.sh`;
  const files = (): HostConfig["files"] => [
    scriptFile(script, announced(surveyScript(address, true)).text),
    textFile(
      `${REVIEWER_HOME}/.ssh/authorized_keys`,
      `${NOTICE}restrict,command="sudo -n /bin/sh ${script}" ${key}\n`,
      {
        isPublic: true,
      },
    ),
    textFile(REVIEWER_SUDO, `${NOTICE}${noTerminal}${REVIEWER} ALL=(root) NOPASSWD: /bin/sh ${script}\n`, {
      mode: "440",
    }),
  ];
  return { files: key ? files() : [], units: [], ownedFolders: [REVIEWER_HOME], sharedFolders: ["/etc/sudoers.d"] };
}

export function compareReviewer(node: string, address: string, key: string | undefined, survey: Survey): Finding[] {
  return compareHost(node, renderReviewer(address, key, sudoRs.of(survey)), survey);
}

export async function addReviewer(connection: Shell): Promise<void> {
  const user = `u ${REVIEWER} - "Airlock drift review" ${REVIEWER_HOME} /bin/sh`;
  await connection.run("add the reviewer's user", sh`echo ${user} | systemd-sysusers -`);
}
