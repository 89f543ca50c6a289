import { Failure } from "../../base";
import { type Finding, type Repairing, unheld } from "../../drift";
import type { FirewallOwner, Openings } from "../../render/firewall";
import type { Shell } from "../../ssh/shell";
import type { Survey } from "../survey/survey";
import { takeSurvey } from "../survey/take";
import { compareFirewall } from "./firewall";
import { firewalls } from "./firewall-state";

/** Checks a firewall after its repair, since firewalld silently skips a file that it cannot use. */
export async function confirmFirewall(
  connection: Shell,
  owner: FirewallOwner,
  openings: Openings | undefined,
  before: Survey,
  { applyPolicy: judge }: Repairing,
): Promise<void> {
  const pending = (survey: Survey): Finding[] =>
    unheld(judge(compareFirewall(connection.name, owner, openings, survey)));
  if (pending(before).length === 0) return;
  const after = await takeSurvey(connection);
  const { firewalld, ufw } = firewalls.of(after);
  const isSilent = firewalld?.state === "silent" || (ufw && !ufw.rules);
  const [left] = pending(after);
  if (!left && !isSilent) return;
  throw new Failure(
    `${connection.name}: its firewall has not applied Airlock's rules`,
    left ? `${left.subject} is ${left.found}` : "it does not list its rules",
    firewalld
      ? "see `journalctl -u firewalld` and `firewall-cmd --list-all-policies` there; Airlock needs firewalld 0.9 or later"
      : "see `ufw show added` there",
  );
}
