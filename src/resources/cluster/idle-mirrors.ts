import type { Failure } from "../../base";
import { differs, type Finding } from "../../drift";
import { distrust, podsNaming, templatesNaming, trustedMirrors } from "../../host/runtime/former-mirrors";
import { isSwitched } from "../../host/runtime/generation";
import type { RunningContainer } from "../../kube/containers";
import { askCluster } from "../../run/cluster-view";
import type { Observer } from "../../run/run";
import type { SurveyedHost } from "../../run/surveys";
import { hostsOf, type MirrorTrust } from "../../runtime/driver";
import type { Host } from "../../ssh/host";

// A handover leaves the trust in an old mirror while workloads name it. A later run withdraws it here.

/** The mirrors that nodes still trust, but that neither the spec nor any workload uses. */
export async function idleMirrors(
  access: { controlPlanes: Host[]; mirror?: Pick<MirrorTrust, "url" | "fallbacks"> },
  { seen, unseen, containers }: { seen: SurveyedHost[]; unseen: Failure[]; containers: RunningContainer[] },
  { run }: Observer,
): Promise<string[]> {
  const current = hostsOf(access.mirror);
  if (containers.length === 0 || unseen.length > 0 || !seen.every(({ survey }) => isSwitched(survey))) return [];
  const idle: string[] = [];
  for (const mirror of new Set(seen.flatMap(({ survey }) => trustedMirrors(survey)))) {
    if (current.includes(mirror) || podsNaming(mirror, containers).length > 0) continue;
    const templates = await askCluster(access.controlPlanes, "templates", run);
    if (templates !== undefined && templatesNaming(mirror, templates).length === 0) idle.push(mirror);
  }
  return idle;
}

export function compareTrust(idle: string[], { host, survey }: SurveyedHost): Finding[] {
  const mirrors = trustedMirrors(survey).filter((each) => idle.includes(each));
  const repair = { run: distrust(mirrors, survey) };
  return mirrors.flatMap((name) =>
    differs({ node: host.name, target: { kind: "oldMirror", name }, found: "trusted", wanted: "not trusted", repair }),
  );
}
