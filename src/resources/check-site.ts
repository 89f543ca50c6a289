import type { Failure } from "../base";
import { failureOf } from "../host/checks/all";
import type { HostProblem } from "../host/checks/check";
import { isBuilt, type SeenHost, type Site } from "../host/checks/site";
import type { Survey } from "../host/survey/survey";
import { isLeavingMinor } from "../kubeadm/release";
import { checkEachHost } from "../preflight/check-each-host";
import { checkPaths } from "../preflight/connections";
import { checkVolumes } from "../preflight/volumes";
import type { Observer } from "../run/run";
import { surveyAll } from "../run/surveys";
import type { Host } from "../ssh/host";

export interface Checked {
  seen: SeenHost[];
  unseen: Failure[];
  problems: HostProblem[];
  kubernetesVersion: string;
}

/** The one way in which preview, `up` and `airlock doctor` check a site. */
export async function checkSite(
  site: Site,
  { run, survey }: Pick<Observer, "run" | "survey">,
  everyone: boolean,
): Promise<Checked> {
  // Nothing has been changed yet, so an earlier survey will do.
  const look = (host: Host): Promise<Survey> => run.survey(host).catch(() => survey(host));
  const hosts = site.hosts.map(({ host }) => host);
  const found = await surveyAll(hosts, look);
  const surveys = new Map(found.seen.map((each) => [each.host, each.survey]));
  const seen = site.hosts.flatMap((each) =>
    surveys.has(each.host) ? ({ ...each, survey: surveys.get(each.host) } as SeenHost) : [],
  );
  const problems = [
    ...checkEachHost(site, seen),
    ...(await checkPaths(site, seen, run.connect, everyone)),
    ...(await checkVolumes(site, seen, run.connect)),
  ];
  const unwaived = problems.filter(({ check }) => !site.waived.includes(check));
  return { seen, kubernetesVersion: site.kubernetesVersion, unseen: found.unseen, problems: unwaived };
}

/** A machine in use only gets a warning, so a full disk blocks no repair. A blocked port counts if any machine is new. */
export function stopsRun(
  { node, check, repaired, isUncertain, stops }: HostProblem,
  { seen, kubernetesVersion }: Checked,
): boolean {
  if (repaired || isUncertain) return false;
  if (stops === "always") return true;
  const concerned = check === "firewall" ? seen : seen.filter(({ host }) => host.name === node);
  return concerned.some(
    (each) => !isBuilt(each) || (stops === "minor upgrades" && isLeavingMinor(each.survey, kubernetesVersion)),
  );
}

export function refuseHosts(checked: Checked): Failure[] {
  return checked.problems.filter((problem) => stopsRun(problem, checked)).map(failureOf);
}
