import { Failure, onFailure, waitUntilClear } from "../../base";
import { Http } from "../../oci/registry/http";
import { MIRROR, type MirrorRoute, routeOf } from "../../run/mirror-access";
import type { ResourceType, Step } from "../resource-type";
import { TYPES } from "../tokens";

export interface RegistryCheckInputs {
  /** By the name of the container that serves it. */
  urls: Record<string, string>;
  /** The containers' ids, so that it waits again for new ones. */
  containers: string[];
  access: MirrorRoute & { strict?: boolean };
}

/** Gives the last failure, if it does not answer in time. `watch` throws where waiting is of no use. */
export async function awaitRegistry(
  url: string,
  route: MirrorRoute,
  step: Step,
  watch?: () => Promise<void>,
): Promise<Failure | undefined> {
  const http = new Http({ ...routeOf(route, step.run.connect), signal: step.signal });
  let lastFailure: Failure | undefined;
  await waitUntilClear(step, 15, async () => {
    lastFailure = await http.send(new URL("/v2/", url), { method: "HEAD" }).then(
      () => undefined,
      onFailure((failure) => failure),
    );
    await watch?.();
    return lastFailure?.summary;
  });
  return lastFailure;
}

/** Docker reports a container as started before it listens on its port. */
export const registryCheck: ResourceType<RegistryCheckInputs> = {
  type: TYPES.registryCheck,

  async converge({ urls, access }, _world, step) {
    for (const [name, url] of Object.entries(urls)) {
      const lastFailure = await awaitRegistry(url, access, step);
      if (lastFailure)
        throw new Failure(
          `${MIRROR}: ${name} does not answer`,
          lastFailure.summary,
          `see \`docker logs ${name}\` there`,
        );
    }
    return {};
  },
};
