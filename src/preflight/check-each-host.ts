import { groupBy, pick } from "../base";
import { checkHosts } from "../host/checks/all";
import type { HostProblem } from "../host/checks/check";
import type { SeenHost } from "../host/checks/site";
import type { KubeletOptions, SiteWithNodes } from "./node-options";

/** A check may compare a host with the others, so all hosts are checked under each set of options that some have. */
export function checkEachHost(site: SiteWithNodes, all: SeenHost[]): HostProblem[] {
  const optionsOf = ({ host }: SeenHost): KubeletOptions =>
    pick(site.nodeOptions?.find(({ name }) => name === host.name) ?? site, "usesResolver", "swapAllowed");
  return [...groupBy(all, (seen) => JSON.stringify(optionsOf(seen))).values()].flatMap((alike) => {
    const names = new Set(alike.map(({ host }) => host.name));
    return checkHosts({ ...site, ...optionsOf(alike[0] as SeenHost) }, all).filter(({ node }) => names.has(node));
  });
}
