import { lines, type Script, sh } from "../../base";
import { compareFile, differs, type Finding, type Notice, notice, type Target, unwanted } from "../../drift";
import { type FirewallOwner, firewalldParts, firewalldPaths, type Openings, ufwRules } from "../../render/firewall";
import type { Survey } from "../survey/survey";
import { firewalls } from "./firewall-state";
import { keepingClusterRules } from "./iptables";

// A host's own firewalld or ufw, where the spec asks Airlock to open it.

/** Many releases of firewalld flush all of iptables when they reload. */
const RELOAD = sh`if systemctl is-active --quiet firewalld; then ${keepingClusterRules(sh`firewall-cmd --quiet --reload`)}; fi`;
const commentOf = (owner: FirewallOwner): string => `airlock-${owner}`;

export const hasFirewall = (survey: Survey): boolean => Object.values(firewalls.of(survey)).some(Boolean);

const ownFiles = (owner: FirewallOwner, { files }: Survey): string[] =>
  firewalldPaths(owner).filter((path) => files.has(path));

function compareFirewalld(
  node: string,
  owner: FirewallOwner,
  openings: Openings | undefined,
  survey: Survey,
): Finding[] {
  const { firewalld } = firewalls.of(survey);
  if (!openings) {
    const left = ownFiles(owner, survey);
    const repair = { run: sh`rm -f ${left}`, finally: RELOAD };
    return left.map((path) => unwanted(node, { kind: "file", path }, repair));
  }
  return (firewalld ? firewalldParts(owner, openings, firewalld.zonedAtBoot) : []).flatMap(
    ({ name, file, entries }) => {
      const inFile = compareFile(node, file, survey).map((each) => ({
        ...each,
        repair: { ...each.repair, finally: RELOAD },
      }));
      if (inFile.length > 0 || firewalld?.state !== "running") return inFile;
      const listed = ` ${firewalld.listed.get(name) ?? ""} `;
      const lacking = entries.filter((entry) => !listed.includes(` ${entry} `));
      const changes = [
        lacking.length > 0 && `without ${lacking.join(", ")}`,
        / (reject|drop) /.test(listed) && "with a rule that rejects or drops",
      ];
      const found = changes.filter(Boolean).join(" and ") || "as in its file";
      const target = { kind: "file", path: file.path, as: "running" } as const;
      return differs({ node, target, found, wanted: "as in its file", repair: { finally: RELOAD } });
    },
  );
}

const ufwRule = (rule: string): Target => ({ kind: "firewallRule", program: "ufw", rule });
const deleteRule = (rule: string): Script => sh`ufw ${rule.replace(/^(route )?/, "$1delete ").split(" ")} > /dev/null`;

function ownRules(owner: FirewallOwner, survey: Survey): string[] {
  return [...(firewalls.of(survey).ufw?.rules ?? [])].flatMap(([rule, comment]) =>
    comment === commentOf(owner) ? rule : [],
  );
}

/** ufw holds one rule for the same traffic, so adding Airlock's would replace the host's own. */
function hostsRuleFor(rule: string, survey: Survey): string | undefined {
  return [...(firewalls.of(survey).ufw?.rules?.keys() ?? [])].find(
    (each) => each.replace(/^(route )?(allow|deny|reject|limit)( log(-all)?)?/, "$1allow") === rule,
  );
}

export function noticeFirewall(node: string, openings: Openings | undefined, survey: Survey): Notice[] {
  return (openings ? ufwRules(openings) : []).flatMap((rule) => {
    const found = hostsRuleFor(rule, survey) ?? "";
    const fix = "Airlock leaves the host's own rule alone; delete it, unless an earlier rule lets the cluster through";
    return /^(route )?(deny|reject)/.test(found)
      ? notice({ node, target: ufwRule(rule), found, wanted: rule, fix })
      : [];
  });
}

/** Whether Airlock has opened this host's firewall before. */
export function isOpened(owner: FirewallOwner, survey: Survey): boolean {
  return ownFiles(owner, survey).length > 0 || ownRules(owner, survey).length > 0;
}

function compareUfw(node: string, owner: FirewallOwner, openings: Openings | undefined, survey: Survey): Finding[] {
  if (!firewalls.of(survey).ufw?.rules) return [];
  const wanted = openings ? ufwRules(openings) : [];
  return [
    ...wanted
      .filter((rule) => !hostsRuleFor(rule, survey))
      .flatMap((rule) => {
        const repair = { run: sh`ufw ${rule.split(" ")} comment ${commentOf(owner)} > /dev/null` };
        return differs({ node, target: ufwRule(rule), wanted: "present", repair });
      }),
    ...ownRules(owner, survey)
      .filter((rule) => !wanted.includes(rule))
      .map((rule) => unwanted(node, ufwRule(rule), { run: deleteRule(rule) })),
  ];
}

/** With no `openings`, those that Airlock has made are closed again. */
export function compareFirewall(
  node: string,
  owner: FirewallOwner,
  openings: Openings | undefined,
  survey: Survey,
): Finding[] {
  return [...compareFirewalld(node, owner, openings, survey), ...compareUfw(node, owner, openings, survey)];
}

export function closeFirewall(owner: FirewallOwner, survey: Survey): Script {
  const left = ownFiles(owner, survey);
  return lines(left.length > 0 && [sh`rm -f ${left}`, RELOAD], ownRules(owner, survey).map(deleteRule));
}
