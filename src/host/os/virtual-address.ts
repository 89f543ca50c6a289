import { type Notice, notice } from "../../drift/finding";
import { ADDRESS_CONFIG, ADDRESS_UNIT, type HostTraits, RUNNING_CONFIG } from "../../render/virtual-address";
import type { Survey } from "../survey/survey";

export function keepalivedTraits({ facts, files }: Survey): HostTraits {
  return {
    hasLinkedBin: facts.hasLinkedBin,
    dropsLinkedCheck: facts.droppedChecks.includes(ADDRESS_CONFIG),
    keepalivedConfig: files.get(ADDRESS_CONFIG)?.text,
  };
}

/** A restart may move the address, so its time is the user's choice. */
export function noticeKeepalived(node: string, { facts }: Survey): Notice[] {
  if (!facts.droppedChecks.includes(RUNNING_CONFIG)) return [];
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
