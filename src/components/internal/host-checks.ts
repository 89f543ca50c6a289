import { ifKnown, isUnknown, pick, sortedBy, UNKNOWN } from "../../base";
import type { Site } from "../../host/checks/site";
import type { HostCheckInputs } from "../../resources/host-checks";
import type { DriftOptions } from "../../run/options";
import { hasReviewer, maskingFor } from "./masking-key";
import type { Args } from "./settle";

export function hostCheckInputs(site: Site, driftOptions: DriftOptions, parts?: string[]): Args<HostCheckInputs> {
  const hosts = isUnknown(site) ? [] : sortedBy(site.hosts, ({ host }) => host.name).map(({ host }) => host);
  const machines = hosts.map(({ name, address }) => ifKnown(address, () => `${name} ${address}`));
  const { drift } = driftOptions;
  const review = hasReviewer(drift)
    ? ifKnown([drift, site], () => ({ ...pick(drift, "maxDisruption", "accept"), waived: site.waived }))
    : undefined;
  return {
    review,
    machines: isUnknown(site) ? (UNKNOWN as never) : machines,
    access: { ...driftOptions, ...maskingFor(drift), site, parts },
  };
}
