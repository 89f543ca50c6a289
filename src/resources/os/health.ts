import { setTimeout as sleep } from "node:timers/promises";
import { Failure, lastLines, onFailure, type Progress, type Script, sh, waitUntilClear } from "../../base";
import { KUBELET, KUBELET_KUBECONFIG } from "../../files/places";
import type { OsChange } from "../../host/os/settings/checkpoint";
import { pidsOf } from "../../host/processes";
import { unitFailure } from "../../host/repair";
import type { Survey } from "../../host/survey/survey";
import type { KubeClient, Probe } from "../../kube/client";
import { Api, answersReady } from "../../kube/kubectl-api";
import { isReady, kubectl, type Pod } from "../../kube/objects";
import { awaitHealthy, nodeProbe, ownApiProbe } from "../../kubeadm/health/probes";
import { REGISTRY_UNITS } from "../../render/registry";
import { RUNTIME_UNITS, RUNTIMES } from "../../runtime/drivers";
import { START_SECONDS } from "../../spec/names";
import { Connection } from "../../ssh/connection";
import type { Shell } from "../../ssh/shell";
import type { InTurn } from "../runtime/turn";

// A change to `os` has gone well if all that worked before it still works.

/** A service that cannot use its config often starts, and then exits. */
const SETTLE_MS = 3000;
const PATIENCE_SECONDS = 20;

/** Gives why something does not work. */
type Check = () => Promise<Failure | undefined>;

function checksOn(connection: Shell, survey: Survey, units: string[]): Check[] {
  const { name, host } = connection;
  const fix = "correct the os";
  const succeeds =
    (what: string, script: Script): Check =>
    async () => {
      const { code, stderr } = await connection.attempt(script);
      return code === 0 ? undefined : new Failure(`${name}: ${what}`, lastLines(stderr, 2), fix);
    };
  const own = [KUBELET, ...RUNTIME_UNITS, ...REGISTRY_UNITS].filter((unit) => survey.units.has(unit));
  return [
    ...[...new Set([...units, ...own])].map(
      (unit): Check =>
        async () =>
          (await connection.attempt(sh`systemctl is-active --quiet ${unit}`)).code === 0
            ? undefined
            : unitFailure(connection, unit, "has stopped"),
    ),
    ...(survey.runtimeAnswers ? [succeeds("its runtime no longer answers", RUNTIMES[survey.runtime].ping)] : []),
    ...(survey.staticPods.has("kube-apiserver")
      ? [succeeds("its API server is no longer ready", sh`${kubectl(host.address, 5)} get --raw /readyz`)]
      : []),
    ...[...survey.staticPods.keys()].map((pod) => succeeds(`${pod} no longer runs`, sh`[ -n "$(${pidsOf([pod])})" ]`)),
    // The connections that are open would hide these two for hours.
    succeeds(
      "it can no longer reach the API server",
      sh`kubectl --kubeconfig ${KUBELET_KUBECONFIG} --request-timeout 5s --cache-dir /dev/null/none get --raw /version`,
    ),
    async () => {
      const again = new Connection(host);
      const refused = onFailure(
        ({ summary }) => new Failure(`${name}: it no longer takes a new SSH login`, summary, fix),
      );
      return again
        .run("log in again", sh`true`)
        .then(() => undefined, refused)
        .finally(() => again.close());
    },
  ];
}

const containerOf = (pod?: Pod): string | undefined => pod?.status?.containerStatuses?.[0]?.containerID;

async function clusterProbes(connection: Shell, pods: string[], turn: InTurn): Promise<Probe[]> {
  const { name } = connection;
  const isServing = turn.role === "control-plane" && (await answersReady(connection));
  // The API tells of a container for a while after it has ended.
  const restarted = async (pod: string): Promise<Probe> => {
    const read = (api: KubeClient): Promise<Pod | undefined> => api.get<Pod>(`pod/${pod}-${name}`);
    const before = containerOf(
      await Api.find(turn.controlPlanes)
        .then(read)
        .catch(onFailure(() => undefined)),
    );
    return async (api) => {
      const now = await read(api);
      return now && containerOf(now) !== before && isReady(now) ? undefined : `${pod} is not ready on ${name}`;
    };
  };
  return [
    ...(turn.wasReady ? [nodeProbe(name, true)] : []),
    ...(isServing ? [ownApiProbe(connection), ...(await Promise.all(pods.map(restarted)))] : []),
  ];
}

/** Notes what works now, and gives a function that fails unless all of it works then too. */
export async function watchHealth(
  connection: Shell,
  survey: Survey,
  { units, pods }: Pick<OsChange, "units" | "pods">,
  turn: InTurn | undefined,
  progress: Progress,
): Promise<() => Promise<void>> {
  const all = checksOn(connection, survey, units);
  const faults = await Promise.all(all.map((check) => check()));
  const checks = all.filter((_, index) => !faults[index]);
  const probes = turn ? await clusterProbes(connection, pods, turn) : [];
  const awaitCluster = async (): Promise<unknown> =>
    turn && probes.length > 0 && awaitHealthy(connection, turn.controlPlanes, probes, progress);
  return async () => {
    if (units.length > 0) await sleep(SETTLE_MS, undefined, { signal: progress.signal });
    // While a static pod restarts, the API may be away.
    if (pods.length > 0) await awaitCluster();
    let failure: Failure | undefined;
    await waitUntilClear(progress, pods.length > 0 && !turn ? START_SECONDS : PATIENCE_SECONDS, async () => {
      failure = (await Promise.all(checks.map((check) => check()))).find(Boolean);
      return failure?.what;
    });
    if (failure) throw failure;
    if (pods.length === 0) await awaitCluster();
  };
}
