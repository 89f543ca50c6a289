import { compareVersions, sh, versionIn, wordsIn } from "../../base";
import { type Notice, notice } from "../../drift";
import { ADDRESS_CONFIG, ADDRESS_UNIT, type HostTraits, RUNNING_CONFIG } from "../../render/virtual-address";
import type { HostProbe } from "../survey/probe";
import type { Survey } from "../survey/survey";

/** keepalived 2.3 ignores the health check where `/bin` is a symlink. `dropped` lists the configs affected. */
export const keepalivedState: HostProbe<{ hasLinkedBin: boolean; dropped: string[] }> = {
  scripts: {
    "linked bin": sh`[ -L /bin ] && echo yes`,
    keepalived: sh`[ -L /bin ] && [ -f ${ADDRESS_CONFIG} ] && grep -lsF '"/bin/sh ' ${ADDRESS_CONFIG} ${RUNNING_CONFIG} | grep . && timeout 10 keepalived --version 2>&1`,
  },
  of({ section }) {
    const drops = compareVersions(versionIn(section("keepalived")) ?? "0", "2.3") >= 0;
    return { hasLinkedBin: section("linked bin") !== "", dropped: drops ? wordsIn(section("keepalived")) : [] };
  },
};

export function keepalivedTraits(survey: Survey): HostTraits {
  const { hasLinkedBin, dropped } = keepalivedState.of(survey);
  return {
    hasLinkedBin,
    dropsLinkedCheck: dropped.includes(ADDRESS_CONFIG),
    keepalivedConfig: survey.files.get(ADDRESS_CONFIG)?.text,
  };
}

/** A restart may move the address, so the user chooses when. */
export function noticeKeepalived(node: string, survey: Survey): Notice[] {
  if (!keepalivedState.of(survey).dropped.includes(RUNNING_CONFIG)) return [];
  return [
    notice({
      node,
      target: { kind: "keepalivedCheck" },
      found: "not run, so the virtual address would stay here while the API server is down",
      wanted: "run",
      fix: `run pulumi up, and then \`systemctl restart ${ADDRESS_UNIT}\` on one control plane at a time`,
    }),
  ];
}
