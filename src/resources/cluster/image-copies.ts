import { Failure, fullName, memo, type Progress } from "../../base";
import { type Finding, finding, podDisruption } from "../../drift";
import { MISSING } from "../../files/settings";
import { Cri } from "../../host/runtime/cri";
import { compareNames } from "../../host/runtime/images";
import type { Survey } from "../../host/survey/survey";
import { type KnownImage, onNode } from "../../images/preload";
import { listContainers, parseContainers, type RunningContainer } from "../../kube/containers";
import { Api } from "../../kube/kubectl-api";
import { awaitHealthy } from "../../kubeadm/health/probes";
import type { RuntimeKind } from "../../runtime/drivers";
import type { Connection } from "../../ssh/connection";

// Copies of the plan's images that differ from the lock, on a node, or in a running container.

/** The plan's images, by every name that a pod may give. */
export class PlanIndex<I extends KnownImage> {
  private readonly byName = new Map<string | undefined, I>();
  /** A runtime reports any one of the digests under which it knows the same content. */
  private readonly byConfig = new Map<string, string[]>();

  constructor(images: I[]) {
    for (const image of images) {
      for (const name of [image.source, image.target]) this.byName.set(fullName(name), image);
      for (const { config, digest } of image.platforms)
        memo(this.byConfig, config, () => [config]).push(digest, image.digest, image.sourceDigest);
    }
  }

  find(name: string): I | undefined {
    return this.byName.get(fullName(name));
  }

  /** A pod that is not restarted by itself is left to end. */
  compare(container: RunningContainer, { imageIds }: Pick<Survey, "imageIds">): Finding[] {
    const { node, namespace, pod, name, owner, restartPolicy, running } = container;
    const image = this.find(container.image);
    const reported = /[0-9a-f]{64}$/.exec(container.imageId ?? "")?.[0];
    const found = reported && (imageIds.get(`sha256:${reported}`) ?? `sha256:${reported}`);
    const canRestart = restartPolicy === "Always" && (running || !["", "Node"].includes(owner));
    if (!image || !found || !canRestart) return [];
    if (image.platforms.some(({ config }) => this.byConfig.get(config)?.includes(found))) return [];
    const disturbs = owner === "Node" ? podDisruption(name) : "pod restart";
    const target = { kind: "pod", namespace, name: pod, container: name } as const;
    return [finding({ node, target, found, wanted: image.digest, disturbs })];
  }
}

/** For an image that a node pulls when it needs it, so that a missing copy is not drift. */
export function comparePulled(node: string, image: KnownImage, survey: Survey): Finding[] {
  return onNode(image, survey.architecture)
    .flatMap((each) => compareNames(node, each, survey))
    .filter(({ found }) => found !== MISSING);
}

export async function readContainers(api: Api): Promise<RunningContainer[]> {
  return parseContainers(await api.connection.run("list the pods", listContainers(api.kubectl)));
}

/** Restarts a container in place, and waits until it runs again. One that is waiting out a crash gets a new pod. */
export async function restartContainer(
  connection: Connection,
  runtime: RuntimeKind,
  { namespace, pod, name, id = "", running, ready, imageId, graceSeconds }: RunningContainer,
  controlPlanes: Connection[],
  progress: Progress,
): Promise<void> {
  progress.status(`restarting ${namespace}/${pod}`);
  if (!running) {
    const args = ["delete", `pod/${pod}`, "--namespace", namespace, "--ignore-not-found"];
    return void (await (await Api.await(controlPlanes, progress)).run(`delete the pod ${pod}`, args));
  }
  await Cri.use(connection, runtime, progress.signal, (cri) =>
    cri.stop(id.replace(/^.*:\/\//, ""), graceSeconds),
  ).catch((error: Error) => {
    throw error instanceof Failure
      ? error
      : new Failure(`${connection.name}: cannot restart ${namespace}/${pod}`, error.message, "delete the pod");
  });
  const isBack = async (api: Api): Promise<string | undefined> => {
    const now = (await readContainers(api)).find(
      (each) => each.namespace === namespace && each.pod === pod && each.name === name,
    );
    if (now?.running && now.id !== id && now.imageId === imageId)
      return `${namespace}/${pod} came back with the same copy`;
    return !now || (now.id !== id && (now.ready || !ready)) ? undefined : `${namespace}/${pod} has not started again`;
  };
  await awaitHealthy(connection, controlPlanes, [isBack], progress);
}
