import { Failure } from "../../base";
import { HOST_CHECKS } from "../../spec/names";
import type { HostCheckName } from "../../spec/schema/cluster";
import { HOST_TOOLS } from "../os/systems";
import type { Found, HostChecks, HostProblem } from "./check";
import { hardwareChecks, wrongArchitecture } from "./hardware";
import { foreignAddress, networkChecks } from "./network";
import { podNetworkChecks } from "./pod-network";
import { runtimeChecks } from "./runtime";
import type { SeenHost, Site } from "./site";
import { lackingTools, noSystemd, systemChecks } from "./system";

export const CHECKS: HostChecks = {
  ...systemChecks,
  ...hardwareChecks,
  ...networkChecks,
  ...podNetworkChecks,
  ...runtimeChecks,
};

export const CHECK_PROBES = Object.values(CHECKS).flatMap(({ probes }) => probes);

/** All checks run, so that one report lists every problem. */
export function checkHosts(site: Site, all: SeenHost[]): HostProblem[] {
  return all.flatMap((seen) =>
    HOST_CHECKS.flatMap((check) => {
      const { run, stops, repaired } = CHECKS[check] ?? {};
      const about = { node: seen.host.name, check, stops, repaired };
      return (run?.({ seen, site, all }) ?? []).flatMap((found) =>
        found ? { ...about, cause: found[0], fix: found[1], isUncertain: found[2] === "uncertain" } : [],
      );
    }),
  );
}

export function failureOf({ node, check, cause, fix }: HostProblem): Failure {
  return new Failure(`${node}: the host check "${check}" failed`, cause, `${fix}; or waive it in ignoreHostChecks`);
}

/** The minimum checks of a machine, for a resource that runs without the cluster's preflight checks. */
export function checkBasics(basics: Omit<SeenHost, "role" | "packages">, waived: HostCheckName[]): Failure[] {
  const all = {
    os: noSystemd(basics),
    tools: lackingTools(basics.survey, HOST_TOOLS),
    architecture: wrongArchitecture(basics),
    address: foreignAddress(basics),
  };
  return (Object.entries(all) as [HostCheckName, Found][]).flatMap(([check, found]) =>
    found && !waived.includes(check)
      ? failureOf({ node: basics.host.name, check, cause: found[0], fix: found[1] })
      : [],
  );
}
