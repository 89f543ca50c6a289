import { firewallRules, NETWORK_UNIT, POD_ROUTES_UNIT } from "../render/network";
import type { ClusterOptions } from "../spec/schema";
import { differs, type Finding } from "./finding";
import type { Survey } from "./survey";

function routeTo(range: string, { routes }: Survey): string | undefined {
  return routes.find((route) => route.startsWith(`${range} `));
}

/** The live route and rules that `airlock-network.service` sets at boot. */
export function compareNodeNetwork(node: string, network: ClusterOptions["network"], survey: Survey): Finding[] {
  const repair = { restart: [NETWORK_UNIT] };
  const present = (subject: string, found: unknown): Finding[] =>
    differs({ node, subject, found: found ? "present" : undefined, wanted: "present", repair });
  return [
    ...present(`route to ${network.serviceCidr}`, routeTo(network.serviceCidr, survey)),
    ...firewallRules(network).flatMap(({ rule }) =>
      present(`iptables rule ${rule.join(" ")}`, survey.firewallRules.includes(`-A ${rule.join(" ")}`)),
    ),
  ];
}

export function comparePodRoutes(node: string, routes: [range: string, via: string][], survey: Survey): Finding[] {
  return routes.flatMap(([range, via]) => {
    const route = routeTo(range, survey);
    const found = route && (/via [\d.]+/.exec(route)?.[0] ?? "with no gateway");
    return differs({
      node,
      subject: `route to ${range}`,
      found,
      wanted: `via ${via}`,
      repair: { restart: [POD_ROUTES_UNIT] },
    });
  });
}
