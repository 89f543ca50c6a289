import { ifKnown, isUnknown, sortedBy, UNKNOWN } from "../../base";
import type { Site } from "../../host/checks/site";
import type { HostCheckInputs } from "../../resources/host-checks";
import type { DriftOptions } from "../../run/options";

export function hostCheckInputs(site: Site, driftOptions: DriftOptions): HostCheckInputs {
  const hosts = isUnknown(site) ? [] : sortedBy(site.hosts, ({ host }) => host.name).map(({ host }) => host);
  const machines = hosts.map(({ name, address }) => ifKnown(address, () => `${name} ${address}`));
  return { machines: isUnknown(site) ? (UNKNOWN as never) : machines, access: { ...driftOptions, site } };
}
