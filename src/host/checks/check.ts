import { mapValues } from "../../base";
import type { HostCheckName } from "../../spec/schema/cluster";
import type { HostProbe } from "../survey/probe";
import type { SeenHost, Site } from "./site";

/** A check's result, if any. An `uncertain` one may be harmless, so it is only a warning. */
export type Found = [cause: string, fix: string, kind?: "uncertain"] | false | undefined;

/** For a probe that every release's survey has, so that no answer means that its command failed. */
export const unanswered = (what: string, command: string): Found => [
  `${what} could not be read, and was not checked`,
  `see why \`${command}\` fails there`,
  "uncertain",
];

interface Effect {
  /** A failure stops the run on a new machine. This says when it also stops it on one in use, instead of warning. */
  stops?: "minor upgrades" | "always";
  /** `pulumi up` repairs it by itself, so it stops nothing. */
  repaired?: boolean;
}

export interface HostProblem extends Effect {
  node: string;
  check: HostCheckName;
  cause: string;
  fix: string;
  isUncertain?: boolean;
}

/** The host that is checked, with the spec and all hosts that were seen. */
interface Context {
  seen: SeenHost;
  site: Site;
  all: SeenHost[];
}

interface HostCheck extends Effect {
  probes: HostProbe<unknown>[];
  run(context: Context): Found[];
}

export type HostChecks = Partial<Record<HostCheckName, HostCheck>>;

/** The survey runs the `probes` on each host. `verdict` is pure, and gets their answers under the same names. */
export function hostCheck<Answers extends object = object>({
  probes,
  verdict,
  ...effect
}: Effect & {
  probes?: { [K in keyof Answers]: HostProbe<Answers[K]> };
  verdict(context: Context & Answers): Found[];
}): HostCheck {
  const named: Record<string, HostProbe<unknown>> = probes ?? {};
  const answers = ({ survey }: SeenHost): Answers => mapValues(named, (each) => each.of(survey)) as Answers;
  return {
    ...effect,
    probes: Object.values(named),
    run: (context) => verdict({ ...context, ...answers(context.seen) }),
  };
}
