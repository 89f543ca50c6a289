import { Failure, UNKNOWN, valueAt, waitUntilClear } from "../../base";
import { differs } from "../../drift";
import { Api } from "../../kube/kubectl-api";
import type { KubeObject } from "../../kube/objects";
import { listJson } from "../../kube/objects";
import { POOLS, renderPoolLogin } from "../../render/pool-login";
import { askCluster } from "../../run/cluster-view";
import type { DriftOptions } from "../../run/options";
import type { Host } from "../../ssh/host";
import type { ResourceType } from "../resource-type";
import { TYPES } from "../tokens";

export interface PoolLoginInputs {
  cluster: string;
  identity: string;
  epoch: string;
  /** Pools may approve requests for kubelets' serving certificates. */
  approves?: true;
  access: DriftOptions & { controlPlanes: Host[] };
}

export interface PoolLoginOutputs {
  poolToken: string;
  ca: string;
}

/** The credentials that other stacks join workers with. */
export const poolLogin: ResourceType<PoolLoginInputs, PoolLoginOutputs, { present?: string[] }> = {
  type: TYPES.poolLogin,
  secretOutputs: ["poolToken"],
  scope: ({ cluster }) => ({ rows: { cluster }, names: [["pools", cluster]] }),

  // A cluster with no API has been reported already.
  async observe({ access }, { run }) {
    const found = await askCluster(access.controlPlanes, "pools", run);
    return { present: found?.split("\n") };
  },

  compare: ({ cluster: node }, { present }) => ({
    findings: (present ? renderPoolLogin("") : [])
      .map(({ kind, metadata }) => `${kind} ${valueAt(metadata, ["namespace"]) ?? ""}`)
      .filter((name) => !present?.includes(name))
      .flatMap((name) =>
        differs({ node, target: { kind: "poolObject", name: name.trim().replace(" ", " in ") }, wanted: "present" }),
      ),
  }),
  predict: (_inputs, old) => ({ poolToken: UNKNOWN, ca: UNKNOWN, ...old?.outputs }),

  async converge({ access, approves }, _world, step) {
    const api = await Api.await(access.controlPlanes.map(step.run.connect), step);
    step.touched();
    // One by one, so that no permission is granted if the policy that limits it could not be created.
    for (const object of renderPoolLogin(step.stack, approves)) {
      const apply = ["apply", "--server-side", "--force-conflicts", "--validate=false", "--namespace=", "-f", "-"];
      await api.run("create the credentials for pools", apply, JSON.stringify(object));
    }
    let data: Record<string, string> = {};
    const obstacle = await waitUntilClear(step, 60, async () => {
      data = (await api.get<KubeObject>(`secret/${POOLS}`))?.data ?? {};
      return data.token ? undefined : "the controller manager has issued no token";
    });
    if (obstacle)
      throw new Failure(
        "cannot create the credentials for pools",
        obstacle,
        "check that it is running, then run pulumi up again",
      );
    const decoded = (key: string): string => Buffer.from(data[key] ?? "", "base64").toString();
    return { poolToken: decoded("token"), ca: decoded("ca.crt") };
  },

  async remove({ cluster }, step) {
    const { roster, connect } = step.run;
    const controlPlanes = roster.controlPlanes(cluster);
    if (controlPlanes.length === 0 || roster.has("pools", cluster)) return;
    // The pools' ranges stay, as their nodes do.
    const objects = renderPoolLogin(step.stack).filter(({ kind }) => kind !== "ConfigMap");
    const api = await Api.await(controlPlanes.map(connect), step);
    const args = ["delete", "--ignore-not-found", "--namespace=", "-f", "-"];
    await api.run("revoke the credentials for pools", args, listJson(objects.reverse()));
  },
};
