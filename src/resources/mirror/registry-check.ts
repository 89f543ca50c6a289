import { Failure } from "../../base/failure";
import { waitUntilClear } from "../../base/progress";
import { Http } from "../../oci/registry/http";
import { MIRROR, type MirrorRoute, routeOf } from "../../run/mirror-access";
import type { ResourceType } from "../resource-type";
import { TYPES } from "../tokens";

export interface RegistryCheckInputs {
  /** By the name of the container that serves it. */
  urls: Record<string, string>;
  /** The containers' ids, so that it waits again for new ones. */
  containers: string[];
  access: MirrorRoute & { strict?: boolean };
}

/** Docker takes a container for started before it has its port. */
export const registryCheck: ResourceType<RegistryCheckInputs> = {
  type: TYPES.registryCheck,

  async converge({ urls, access }, _world, step) {
    const http = new Http({ ...routeOf(access, step.run.connect), signal: step.signal });
    for (const [name, url] of Object.entries(urls)) {
      const obstacle = await waitUntilClear(step, 15, () =>
        http.send(new URL("/v2/", url), { method: "HEAD" }).then(
          () => undefined,
          (error: unknown) => (error instanceof Failure ? `${error.what}: ${error.reason}` : Promise.reject(error)),
        ),
      );
      if (obstacle)
        throw new Failure(`${MIRROR}: ${name} does not serve`, obstacle, `see \`docker logs ${name}\` there`);
    }
    return {};
  },
};
