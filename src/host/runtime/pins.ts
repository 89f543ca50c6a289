import { lines, type Script, sh } from "../../base";
import { differs, type Finding } from "../../drift";
import { RUNTIMES } from "../../runtime/drivers";
import type { HostRole } from "../stamp";
import type { Survey } from "../survey/survey";

// A pin is on a name of its own, because a pull through the CRI takes the labels off the names that it pulls, and
// an image is pinned while any of its names is. That name sorts last, so that no pod's status shows it.

export const PIN_HOST = "zz-airlock.invalid";

/** The runtime and the member each pin their own images. */
export const pinName = (hostRole: HostRole, digest: string): string => `${PIN_HOST}/${hostRole}@${digest}`;

function stalePins(hostRole: HostRole, needed: string[], { images }: Survey): string[] {
  return [...(images ?? [])]
    .filter(([name, { digest }]) => name === pinName(hostRole, digest) && !needed.includes(digest))
    .map(([, { digest }]) => digest);
}

export function compareStalePins(node: string, hostRole: HostRole, needed: string[], survey: Survey): Finding[] {
  return stalePins(hostRole, needed, survey).flatMap((digest) =>
    differs({ node, target: { kind: "stalePin", digest }, found: "pinned", wanted: "not pinned" }),
  );
}

/** Unpins what is not `needed`, so the kubelet may collect it. That includes containerd's own pin on a pause image. */
export function unpinStale(hostRole: HostRole, needed: string[], survey: Survey): Script {
  const [held, { pins }] = [[...(survey.images ?? [])], RUNTIMES[survey.runtime].images];
  if (typeof pins !== "object") return lines();
  return lines(
    stalePins(hostRole, needed, survey).flatMap((digest) => [
      ...held
        .filter(([name, image]) => image.digest === digest && image.pinned && !name.startsWith(`${PIN_HOST}/`))
        .map(([name]) => sh`${pins.unpin(name)} || true`),
      pins.remove(pinName(hostRole, digest)),
    ]),
  );
}
