import { Failure, oldestOf, parseReference, versionIn } from "../../base";
import { differs, type Finding, podDisruption } from "../../drift";
import { stageImages } from "../../host/runtime/images";
import { containerOn, manifestPath } from "../../host/survey/kubeadm-files";
import { takeSurvey } from "../../host/survey/take";
import type { NodeImage } from "../../images/preload";
import { isOnTheWay } from "../../images/upgrade-path";
import { changeImage } from "../../kubeadm/generated";
import { awaitHealthy, ownApiProbe, staticPodProbe } from "../../kubeadm/health/probes";
import { versionOfPod } from "../../kubeadm/release";
import type { SurveyedHost } from "../../run/surveys";
import { failedOnHost } from "../../ssh/host";
import { imageSourceFor } from "../member/preparation";
import type { Step } from "../resource-type";
import type { UpgradeInputs } from "./inputs";

// etcd's upgrade guide wants every member on a late patch release before any goes to the next minor. Kubernetes ships
// earlier ones, so an upgrade passes through such a release.

export interface EtcdPatch {
  member: SurveyedHost;
  image: NodeImage;
  version: string;
}

/** For each control plane whose etcd is too old, a suitable image from the plan, if there is one. */
export function etcdPatches({ etcdVersion, access }: UpgradeInputs, joined: SurveyedHost[]): EtcdPatch[] {
  return (access.upgrade.allowEtcdJump ? [] : joined).flatMap((member) => {
    const running = versionOfPod(member.survey, "etcd");
    if (!running) return [];
    const fitting = (access.otherEtcds?.[member.host.name] ?? [])
      .map((image) => ({ member, image, version: versionIn(parseReference(image.target).tag) ?? running }))
      .filter(({ version }) => isOnTheWay(version, running, etcdVersion));
    const oldest = oldestOf(fitting.map(({ version }) => version));
    return fitting.find(({ version }) => version === oldest) ?? [];
  });
}

export function describeEtcdPatch({ member: { host, survey }, version }: EtcdPatch): Finding[] {
  return differs({
    node: host.name,
    target: { kind: "etcdPatch" },
    found: versionOfPod(survey, "etcd"),
    wanted: version,
    disturbs: podDisruption("etcd"),
    essential: true,
  });
}

/** Restarts one etcd on that image, while no other node is being changed. If it does not come up, it is rolled back. */
export async function patchEtcd(
  { cluster, access }: UpgradeInputs,
  { member: { host }, image, version }: EtcdPatch,
  step: Step,
): Promise<void> {
  const connection = step.run.connect(host);
  const controlPlanes = access.controlPlanes.map(step.run.connect);
  const survey = await takeSurvey(connection);
  const container = containerOn(survey, "etcd");
  if (!container)
    throw new Failure(
      `${host.name}: cannot read ${manifestPath("etcd")}`,
      undefined,
      "put the earlier version back, and let pulumi up repair it first",
    );
  const switchTo = async (name: string): Promise<void> => {
    await connection.run("change the image of etcd", changeImage("etcd", container.image, name, survey));
    const probes = [staticPodProbe(host.name, { ...container, image: name }), ownApiProbe(connection)];
    await awaitHealthy(connection, controlPlanes, probes, step);
  };
  const supply = await imageSourceFor(survey, access.hasMirror, access, step);
  await stageImages(connection, undefined, [image], supply, survey, step);
  await step.run
    .gate(cluster)
    .pass({ name: host.name, role: "control-plane", maxUnavailable: 1, controlPlanes }, step, () =>
      switchTo(image.target).catch(async (error: unknown) => {
        if (!failedOnHost(error) || step.signal.aborted) throw error;
        const outcome = await switchTo(container.image).then(
          () => "It was rolled back, and is healthy again",
          () => "A rollback did not make it healthy either",
        );
        throw new Failure(`${error.what}, on etcd ${version}. ${outcome}`, error.reason, error.fix);
      }),
    );
  step.info(`${host.name}: etcd ${version} is healthy`);
}
