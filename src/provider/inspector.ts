import { Failure, fingerprint, hasUnknown, memo, type Progress, refusing } from "../base";
import { applyPolicy, exceeds, type Finding, isAccepted, placeOf } from "../drift";
import type { AnyResourceType } from "../resources/all";
import type { Comparison, Inputs, Observed } from "../resources/resource-type";
import { NotCovered } from "../run/not-covered";
import type { Run } from "../run/run";
import type { DriftPolicy } from "../spec/schema/cluster";
import { Unreachable } from "../ssh/host";
import type { Reporter, Verdict } from "./reporter";

const DEFAULT_POLICY: DriftPolicy = { live: true, maxDisruption: "drain", accept: [] };

export function policyOf({ access: { drift } }: Inputs): DriftPolicy {
  return drift && !hasUnknown(drift) ? drift : DEFAULT_POLICY;
}

export function refuseDisruption(planned: Finding[], policy: DriftPolicy): Failure[] {
  return planned
    .filter(({ disturbs }) => exceeds(disturbs, policy))
    .flatMap((finding) =>
      refusing(
        `${finding.node}: the program's change needs more than drift.maxDisruption allows`,
        `${placeOf(finding)} disturbs: ${finding.disturbs}`,
        `raise it from ${policy.maxDisruption}, or leave the change for later`,
      ),
    );
}

/** Observes machines and clusters as they were before this run's first write. */
export class Inspector {
  private readonly worlds = new Map<string, Promise<Observed>>();

  constructor(
    private readonly run: Run,
    private readonly reporter: Reporter,
  ) {}

  /** `airlock drift` always checks the live system, since that is what it is run for. */
  isLive(live: unknown): boolean {
    return this.reporter.isReview || (live !== false && !this.run.options.isOffline);
  }

  /** Undefined if live checks are off, the inputs are unknown, or nothing could be observed. */
  async see(
    resource: AnyResourceType,
    inputs: Inputs,
    progress: Progress,
    isNew: boolean,
  ): Promise<Observed | undefined> {
    if (!this.isLive(policyOf(inputs).live)) {
      if (this.reporter.once("offline"))
        progress.warn("Live checks are off, so no machine was checked and no drift is shown.");
      return undefined;
    }
    if (hasUnknown(resource.needs ? resource.needs(inputs) : inputs)) return undefined;
    let world: Observed | undefined;
    let unseen: Failure[];
    try {
      const observe = async (): Promise<Observed> =>
        (await resource.observe?.(inputs, this.run.firstObserver(), isNew)) ?? {};
      world = await memo(this.worlds, `${resource.type} ${fingerprint(inputs)}`, observe);
      unseen = world.unseen ?? [];
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      unseen = [error];
    }
    // A new machine may still be booting, but waiting cannot fix a refused login or a wrong host key.
    const fatal = (failure: Failure): boolean =>
      isNew
        ? failure instanceof Unreachable && !failure.retryable
        : inputs.access.strict === true && !(failure instanceof NotCovered);
    if (!this.reporter.isReview) this.reporter.refuse(unseen.filter(fatal));
    for (const failure of unseen) this.reporter.about(inputs).unseen(failure, progress);
    return world;
  }

  /** `before` is what the last run wanted. */
  async verdict(
    resource: AnyResourceType,
    before: Inputs,
    inputs: Inputs,
    stack: string,
    progress: Progress,
  ): Promise<Verdict> {
    const policy = policyOf(inputs);
    const compare = async (wanted: Inputs): Promise<Comparison | undefined> => {
      const world = hasUnknown({ ...wanted, access: null })
        ? undefined
        : await this.see(resource, wanted, progress, false);
      return world && (resource.compare?.(wanted, world, stack) ?? {});
    };
    const old = await compare(before);
    const now = fingerprint(before) === fingerprint(inputs) ? old : await compare(inputs);
    const drifted = new Set(old?.findings?.map(placeOf));
    const findings = (now ?? old)?.findings ?? [];
    const hasDrifted = (each: Finding): boolean => drifted.has(placeOf(each));
    const { notices = [], removals = [] } = now ?? {};
    return {
      sure: now !== undefined,
      drift: applyPolicy(findings.filter(hasDrifted), policy),
      planned: [
        ...applyPolicy(findings, policy).filter((each) => !hasDrifted(each) && each.held !== "accepted"),
        ...removals,
      ],
      removals,
      notices: notices.filter((each) => !isAccepted(each, policy)),
      acceptedNotices: notices.filter((each) => isAccepted(each, policy)),
    };
  }
}
