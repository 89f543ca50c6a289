import type { Site } from "../node/site";
import type { HostCheckInputs } from "../resources/host-checks";
import type { Conduct } from "../resources/kind";
import { ifKnown, isUnknown, sortedBy, UNKNOWN } from "../spec/data";

export function hostCheckInputs(site: Site, conduct: Conduct): HostCheckInputs {
  const hosts = isUnknown(site) ? [] : sortedBy(site.hosts, ({ host }) => host.name).map(({ host }) => host);
  const machines = hosts.map(({ name, address }) => ifKnown(address, () => `${name} ${address}`));
  return { machines: isUnknown(site) ? (UNKNOWN as never) : machines, access: { ...conduct, site } };
}
