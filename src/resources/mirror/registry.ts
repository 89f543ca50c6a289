import { failIfAny, lines, listed, sh } from "../../base";
import { compareHost, type Finding, isAboutUnit } from "../../drift";
import { stageBinaries } from "../../host/binaries/staging";
import { pruneStore, storeOf, unstaged } from "../../host/binaries/store";
import { checkBasics } from "../../host/checks/all";
import { otherUsers, reportLeftovers, WIPE_SHARED } from "../../host/decommission/machine";
import { refuseSharedMirror, WIPE_MIRROR } from "../../host/decommission/mirror";
import { WIPE_FUNCTIONS } from "../../host/decommission/wipe";
import { closeFirewall, compareFirewall, noticeFirewall } from "../../host/os/firewall";
import { confirmFirewall } from "../../host/os/firewall-readback";
import { noticeReboot } from "../../host/os/reboot";
import { refuseOverrides } from "../../host/os/settings/refusals";
import { filesToWrite, REPAIR_SECONDS, repairHost, uninstall, unitFailure } from "../../host/repair";
import { addReviewer, compareReviewer, removeReviewer } from "../../host/reviewer/account";
import { compareMasks, removeMasks, writeMasks } from "../../host/reviewer/masks";
import { compareStamp, readStamp, refuseOtherStack, removeStamp } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import { addUser } from "../../host/users";
import { certificateFact, refuseEarlyCertificate } from "../../kubeadm/certs/expiry";
import type { Openings } from "../../render/firewall";
import {
  mirrorHost,
  mirrorUrl,
  PULL_LOGINS,
  REGISTRY_FOLDER,
  REGISTRY_STORAGE,
  REGISTRY_UNITS,
  REGISTRY_USER,
  type RegistrySettings,
  renderRegistry,
} from "../../render/registry";
import type { MirrorRoute } from "../../run/mirror-access";
import type { OsSettings } from "../../spec/file/os";
import type { Architecture } from "../../spec/schema/cluster";
import type { Connection } from "../../ssh/connection";
import { wipes } from "../decommission";
import { findLeaving, isSameMachine, type Machine, predictMachine, replaceOnOtherMachine, stamp } from "../machine";
import { applyOs, removeOs } from "../os/apply";
import { compareManagedOs, noticeManagedOs, type OsRequest, refuseManagedOs, surveyWithOs } from "../os/request";
import type { MachineAccess, MachineOutputs, ResourceType, Step } from "../resource-type";
import { TYPES } from "../tokens";
import { workloadsNaming } from "./handover";
import { awaitRegistry } from "./registry-check";

export interface RegistryInputs extends RegistrySettings {
  architecture: Architecture;
  reviewerKey?: string;
  openFirewall?: true;
  os?: OsSettings;
  access: MachineAccess & MirrorRoute;
}

const osRequestOf = ({ os }: RegistryInputs): OsRequest => ({ role: "registry", os });
const openingsOf = ({ openFirewall, port, pushPort }: RegistryInputs): Openings | undefined =>
  openFirewall && { ports: [`${port}/tcp`, `${pushPort}/tcp`], podRanges: [] };

function compareInstalled(inputs: RegistryInputs, survey: Survey): Finding[] {
  const { name } = inputs.access.host;
  // The former login stays until the handover revokes it, and never comes back.
  const formerLogin = survey.files.get(PULL_LOGINS)?.text?.includes(inputs.formerLogin) ? inputs.formerLogin : "";
  return [
    ...compareFirewall(name, "mirror", openingsOf(inputs), survey),
    ...compareHost(name, renderRegistry({ ...inputs, formerLogin }), survey),
    ...compareReviewer(name, inputs.address, inputs.reviewerKey, survey),
  ];
}

/** The unit counts as started before the registry has its port, and restarts in silence if it cannot get it. */
async function awaitServing(connection: Connection, inputs: RegistryInputs, step: Step): Promise<void> {
  for (const [index, port] of [inputs.port, inputs.pushPort].entries()) {
    const unit = REGISTRY_UNITS[index] ?? "";
    const failure = await awaitRegistry(mirrorUrl(inputs.address, port, inputs.tls), inputs.access, step, async () => {
      const { stdout } = await connection.attempt(sh`systemctl show --value -p SubState ${unit}`);
      if (stdout.trim() !== "running") throw await unitFailure(connection, unit);
    });
    if (failure) throw failure;
  }
}

/** The Distribution registry on one host. */
export const registry: ResourceType<RegistryInputs, MachineOutputs, Machine> = {
  type: TYPES.registry,
  scope: ({ access: { host } }) => ({ rows: { mirror: host.name }, machine: { hostRole: "registry", host } }),
  needs: ({ access }) => access.host,
  observe: async (inputs, look) => ({ survey: await surveyWithOs(inputs.access.host, osRequestOf(inputs), look) }),
  compare: (inputs, { survey }) => ({
    findings: [
      ...compareStamp(inputs.access.host.name, survey, "registry"),
      ...compareMasks(inputs.access.host.name, "registry", inputs.access.masks, survey),
      ...compareManagedOs(inputs.access.host.name, osRequestOf(inputs), survey),
      ...compareInstalled(inputs, survey),
    ],
    notices: [
      ...noticeFirewall(inputs.access.host.name, openingsOf(inputs), survey),
      ...noticeReboot(inputs.access.host.name, survey),
      ...noticeManagedOs(inputs.access.host.name, osRequestOf(inputs), survey),
    ],
  }),
  facts: ({ access, server, tls }) => (tls ? certificateFact(access.host.name, "tls.crt", server.certificate) : []),
  refusals: [
    (inputs) => (inputs.os ? refuseOverrides(inputs.access.host.name, inputs.os, renderRegistry(inputs).files) : []),
    (inputs, { survey }) => refuseManagedOs(inputs.access.host.name, osRequestOf(inputs), survey),
    ({ access, server, tls }, { survey }) =>
      tls ? refuseEarlyCertificate(access.host.name, server.certificate, survey) : [],
    ({ access: { host, adopt } }, { survey }, { stack }) =>
      refuseOtherStack(host.name, readStamp(survey, "registry"), stack, adopt),
    ({ access: { host, waived }, architecture }, { survey }) => checkBasics({ host, architecture, survey }, waived),
  ],
  diff: replaceOnOtherMachine("registry"),
  predict: predictMachine,

  async converge(inputs, { survey }, step) {
    const { host, bundle } = inputs.access;
    const connection = step.run.connect(host);
    const config = renderRegistry(inputs);
    const findings = step.applyPolicy(compareInstalled(inputs, survey));
    const missing = unstaged("registry", filesToWrite(findings), survey);
    if (missing.length > 0) await step.run.bundle(bundle)();
    await writeMasks(connection, "registry", inputs.access.masks, survey);
    await stamp(connection, "registry", step);
    await applyOs(connection, osRequestOf(inputs), survey, step);
    await stageBinaries(connection, "registry", missing, { bundle: step.run.bundle(bundle) }, step);
    step.status("starting the registry");
    await connection.run("add the registry's user", addUser(REGISTRY_USER, "Airlock image mirror"));
    if (inputs.reviewerKey) await addReviewer(connection);
    await repairHost(connection, findings, "registry");
    await confirmFirewall(connection, "mirror", openingsOf(inputs), survey, step);
    if (!findings.some(({ held, target }) => held && isAboutUnit(target, REGISTRY_UNITS)))
      await awaitServing(connection, inputs, step);
    await connection.run("remove old binaries", pruneStore("registry", config.files));
    return { machineId: survey.machineId };
  },

  async remove(inputs, step) {
    const hasRegistry = (survey: Survey): boolean =>
      isSameMachine(survey, step) && REGISTRY_UNITS.some((unit) => survey.units.get(unit)?.exists);
    const leaving = await findLeaving("registry", inputs.access.host, step, hasRegistry);
    const isWiped = wipes(inputs.access.host.name, leaving, step);
    if (leaving.state !== "ours") return;
    const { connection, survey } = leaving;
    if (isWiped) failIfAny(await refuseSharedMirror(connection));
    const pods = await workloadsNaming(mirrorHost(inputs), step);
    if (pods.length > 0) {
      const stop = `systemctl disable --now ${REGISTRY_UNITS.join(" ")}`;
      return step.warn(
        `The old mirror at ${inputs.address} is left running, for ${listed(pods)}. When no pod uses it, run \`${stop}\` there.`,
      );
    }
    await removeOs(connection, "registry", survey, step);
    const others = otherUsers("registry", survey);
    const script = lines(
      uninstall(renderRegistry(inputs)),
      closeFirewall("mirror", survey),
      !readStamp(survey, "runtime") && removeReviewer(survey),
      sh`rm -rf ${REGISTRY_FOLDER} ${storeOf("registry")}`,
      isWiped && [WIPE_FUNCTIONS, WIPE_MIRROR],
      removeMasks("registry"),
      removeStamp("registry"),
      isWiped && others.length === 0 && WIPE_SHARED,
    );
    await connection.run("remove the registry", script, { seconds: REPAIR_SECONDS });
    if (!isWiped)
      return step.info(`${connection.name}: the registry is removed; its images stay in ${REGISTRY_STORAGE}`);
    await reportLeftovers(connection, "the mirror", { paths: [REGISTRY_STORAGE], units: REGISTRY_UNITS, others }, step);
  },
};
