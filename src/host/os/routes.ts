import { rangesOf } from "../../base";
import { differs, type Finding, type Target } from "../../drift";
import { firewallRules, NETWORK_UNIT, POD_ROUTES_UNIT } from "../../render/network";
import { IPV6_SYSCTLS } from "../../spec/names";
import type { ClusterOptions } from "../../spec/schema/cluster";
import type { Survey } from "../survey/survey";

function routeTo(range: string, { routes }: Survey): string | undefined {
  return routes.find((route) => route.startsWith(`${range} `));
}

/** The live route and rules that `airlock-network.service` sets at boot. */
export function compareNodeNetwork(node: string, network: ClusterOptions["network"], survey: Survey): Finding[] {
  const repair = { restart: [NETWORK_UNIT] };
  const present = (target: Target, found: unknown): Finding[] =>
    differs({ node, target, found: found ? "present" : undefined, wanted: "present", repair });
  return [
    ...rangesOf(network.serviceCidr).flatMap((range) =>
      present({ kind: "route", name: range }, routeTo(range, survey)),
    ),
    ...Object.entries(network.podCidr.includes(":") ? IPV6_SYSCTLS : {}).flatMap(([key, wanted]) =>
      differs({ node, target: { kind: "sysctl", name: key }, found: survey.sysctls.get(key), wanted, repair }),
    ),
    ...firewallRules(network).flatMap(({ program, rule }) =>
      present(
        { kind: "firewallRule", program, rule: rule.join(" ") },
        survey.firewallRules.includes(`-A ${rule.join(" ")}`),
      ),
    ),
  ];
}

export function comparePodRoutes(node: string, routes: [range: string, via: string][], survey: Survey): Finding[] {
  return routes.flatMap(([range, via]) => {
    const route = routeTo(range, survey);
    const found = route && (/via \S+/.exec(route)?.[0] ?? "with no gateway");
    const repair = { restart: [POD_ROUTES_UNIT] };
    return differs({ node, target: { kind: "route", name: range }, found, wanted: `via ${via}`, repair });
  });
}
