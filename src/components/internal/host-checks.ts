import { ifKnown, isUnknown, sortedBy, UNKNOWN } from "../../base/data";
import type { Site } from "../../preflight/site";
import type { HostCheckInputs } from "../../resources/host-checks";
import type { Conduct } from "../../resources/resource-type";

export function hostCheckInputs(site: Site, conduct: Conduct): HostCheckInputs {
  const hosts = isUnknown(site) ? [] : sortedBy(site.hosts, ({ host }) => host.name).map(({ host }) => host);
  const machines = hosts.map(({ name, address }) => ifKnown(address, () => `${name} ${address}`));
  return { machines: isUnknown(site) ? (UNKNOWN as never) : machines, access: { ...conduct, site } };
}
