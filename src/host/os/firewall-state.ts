import { sh } from "../../base";
import { FIREWALLD } from "../../render/firewall";
import type { HostProbe } from "../survey/probe";

interface Firewalld {
  state: "running" | "stopped" | "silent";
  /** The sources that its zone `trusted` has now, and those that it will have after a reload. */
  trusted: string[];
  trustedAtBoot: string[];
  /** The sources of all zones but Airlock's, after a reload. */
  zonedAtBoot: string[];
  /** By name, what each policy and active zone holds. They are listed only once Airlock has made its own. */
  listed: Map<string, string>;
}

interface Firewalls {
  /** Absent unless it runs or will at the next boot. */
  firewalld?: Firewalld;
  /** Absent unless it is enabled. `rules` has the comment of each, and is absent if ufw did not answer. */
  ufw?: { rules?: Map<string, string> };
}

export const FIREWALL_SECONDS = 20;

const ASK_FIREWALLD = sh`if [ -e /run/firewalld ] && systemctl is-active --quiet firewalld; then
  set -- ${FIREWALLD}/policies/airlock-*.xml; asked='firewall-cmd --zone=trusted --list-sources'
  [ ! -f "$1" ] || asked="$asked && firewall-cmd --get-active-zones && firewall-cmd --list-all-policies"
  if said=$(timeout ${FIREWALL_SECONDS} sh -c "$asked"); then echo running; echo "$said"; else echo silent; fi
elif [ -e /etc/systemd/system/multi-user.target.wants/firewalld.service ]; then echo stopped; fi`;

function parseFirewalld(text: string, zoneFiles: string): Firewalld | undefined {
  const [state, trusted = ""] = text.split("\n");
  if (state !== "running" && state !== "stopped" && state !== "silent") return undefined;
  const blocks = [...text.matchAll(/^(\S+).*\n((?:[ \t].*\n?)+)/gm)];
  // A source within a rich rule does not bind a range to the zone.
  const sources = [...zoneFiles.replace(/:<rule\n.*?:<\/rule/gs, "").matchAll(/([^/]+)\.xml:<source address="(.*)/g)];
  const inZones = (fits: (zone?: string) => boolean): string[] =>
    sources.flatMap(([, zone, range = ""]) => (fits(zone) ? range : []));
  return {
    state,
    trusted: trusted.split(" "),
    trustedAtBoot: inZones((zone) => zone === "trusted"),
    zonedAtBoot: inZones((zone) => zone !== "airlock-pods"),
    listed: new Map(blocks.map(([, name = "", body = ""]) => [name, body.replace(/\s+/g, " ")])),
  };
}

function parseUfw(text: string): Firewalls["ufw"] {
  if (text === "" || text.endsWith("silent")) return text ? {} : undefined;
  const rules = [...text.matchAll(/^ufw (.*?)(?: comment '(.*)')?$/gm)];
  return { rules: new Map(rules.map(([, rule = "", comment = ""]) => [rule, comment])) };
}

export const firewalls: HostProbe<Firewalls> = {
  scripts: {
    firewalld: ASK_FIREWALLD,
    "firewalld at boot": sh`[ -d ${FIREWALLD} ] && grep -HoE '<source address="[^"]*|</?rule' ${FIREWALLD}/zones/*.xml`,
    ufw: sh`[ -f /etc/ufw/ufw.conf ] && grep -q '^ENABLED=yes' /etc/ufw/ufw.conf && command -v ufw > /dev/null && { LC_ALL=C timeout ${FIREWALL_SECONDS} ufw show added || echo silent; }`,
  },
  of: ({ section }) => ({
    firewalld: parseFirewalld(section("firewalld"), section("firewalld at boot")),
    ufw: parseUfw(section("ufw")),
  }),
};
