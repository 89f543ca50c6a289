import { lines, listed, sh } from "../../base";
import { placeText } from "../../host/records";
import {
  distrust,
  listTemplates,
  podsNaming,
  templatesNaming,
  trustedMirrors,
} from "../../host/runtime/former-mirrors";
import { isCore } from "../../kube/containers";
import { Api } from "../../kube/kubectl-api";
import { PULL_LOGINS, REGISTRY_UNITS, REGISTRY_USER } from "../../render/registry";
import { surveyAll } from "../../run/surveys";
import type { Host } from "../../ssh/host";
import { readContainers } from "../cluster/image-copies";
import type { ResourceType, Step } from "../resource-type";
import { TYPES } from "../tokens";

export interface HandoverInputs {
  /** `host:port`, as images name it. */
  host: string;
  /** On Airlock's own mirror: the login that nodes hold. */
  username?: string;
  access: { strict?: boolean };
}

/** The workloads of this run's clusters that name a mirror. */
export async function workloadsNaming(host: string, step: Step): Promise<string[]> {
  const { run } = step;
  const found = run.roster.clusters().map(async (cluster) => {
    const api = await Api.await(run.roster.controlPlanes(cluster).map(run.connect), step);
    const containers = (await readContainers(api)).filter((each) => !isCore(each));
    const templates = await api.connection.run("list the workloads", listTemplates(api.kubectl));
    return [...podsNaming(host, containers), ...templatesNaming(host, templates)];
  });
  return (await Promise.all(found)).flat();
}

async function revoke({ host, username }: HandoverInputs, step: Step): Promise<void> {
  const machines = step.run.roster.machines("registry").filter(({ address }) => `${host}:`.startsWith(`${address}:`));
  for (const machine of machines) if (username) await revokeOn(machine, username, step);
}

async function revokeOn(machine: Host, username: string, step: Step): Promise<void> {
  const logins = (await step.run.freshObserver(step, false).survey(machine)).files.get(PULL_LOGINS)?.text ?? "";
  const rest = logins
    .split(/(?<=\n)/)
    .filter((line) => !line.startsWith(`${username}:`))
    .join("");
  if (rest === logins) return;
  const script = lines(
    placeText(PULL_LOGINS, rest, "640", REGISTRY_USER),
    sh`systemctl try-restart ${REGISTRY_UNITS[0] ?? ""}`,
  );
  await step.run.connect(machine).run("revoke the old credentials", script);
  step.info(`Every node has the new credentials, and the mirror no longer accepts ${username}.`);
}

async function withdrawTrust({ host }: HandoverInputs, step: Step): Promise<void> {
  const { seen } = await surveyAll(step.run.roster.machines("runtime"), step.run.freshObserver(step, false).survey);
  const trusting = seen.filter(({ survey }) => trustedMirrors(survey).includes(host));
  if (trusting.length === 0) return;
  const pods = await workloadsNaming(host, step);
  if (pods.length > 0)
    return step.warn(`Nodes keep trusting the old mirror ${host} while these workloads use it: ${listed(pods)}`);
  await Promise.all(
    trusting.map((each) =>
      step.run.connect(each.host).run("withdraw its trust in the old mirror", distrust([host], each.survey)),
    ),
  );
}

/**
 * Stands for a mirror's name and login. A change of either replaces it, and Pulumi deletes the old one only after every
 * node has switched. That is when the old login and the old trust can go.
 */
export const mirrorHandover: ResourceType<HandoverInputs> = {
  type: TYPES.mirrorHandover,

  scope: ({ host, username = "" }) => ({
    names: [
      ["mirror", host],
      ["mirror", host, username],
    ],
  }),
  diff: ({ host, username }, { inputs: old }) => ({ replace: host !== old.host || username !== old.username }),

  async remove(inputs, step) {
    const { roster } = step.run;
    if (!roster.has("mirror", inputs.host)) await withdrawTrust(inputs, step);
    else if (!roster.has("mirror", inputs.host, inputs.username ?? "")) await revoke(inputs, step);
  },
};
