import { Failure, lines, refusing, type Script, sh, UNKNOWN } from "../../base";
import type { Finding } from "../../drift";
import { otherUsers, reportLeftovers, WIPE_SHARED } from "../../host/decommission/machine";
import { WIPE_FUNCTIONS } from "../../host/decommission/wipe";
import { repairHost } from "../../host/repair";
import { addReviewer, compareReviewer, removeReviewer } from "../../host/reviewer/account";
import { compareMasks, removeMasks, writeMasks } from "../../host/reviewer/masks";
import { loadImage } from "../../host/runtime/image-load";
import { compareRegistryImage } from "../../host/runtime/registry-image";
import { compareStamp, readStamp, refuseOtherStack, removeStamp } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import type { NodeImage } from "../../images/preload";
import { REGISTRY_UNITS } from "../../render/registry";
import { dockerImages } from "../../runtime/docker/images";
import type { OsSettings } from "../../spec/file/os";
import { wipes } from "../decommission";
import { findLeaving, type Machine, replaceOnOtherMachine, stamp } from "../machine";
import { applyOs, removeOs } from "../os/apply";
import { compareManagedOs, noticeManagedOs, type OsRequest, refuseManagedOs, surveyWithOs } from "../os/request";
import type { MachineAccess, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";

export interface RegistryImageInputs {
  address: string;
  image: NodeImage;
  os?: OsSettings;
  reviewerKey?: string;
  access: MachineAccess;
}

export interface RegistryImageOutputs {
  /** As that Docker has it, which depends on its image store. */
  imageId: string;
}

const osRequestOf = ({ os }: RegistryImageInputs): OsRequest => ({ role: "registry", os });
const idOf = ({ target }: NodeImage): Script => sh`docker image inspect --format '{{.Id}}' ${target}`;

/** On a machine that is a node too, the reviewer is the node's. */
function compareOwnReviewer({ address, reviewerKey, access }: RegistryImageInputs, survey: Survey): Finding[] {
  return readStamp(survey, "runtime") ? [] : compareReviewer(access.host.name, address, reviewerKey, survey);
}

/** The registry's own image, in the Docker that runs the mirror. */
export const registryImage: ResourceType<RegistryImageInputs, RegistryImageOutputs, Machine> = {
  type: TYPES.registryImage,
  scope: ({ access: { host } }) => ({ rows: { mirror: host.name }, machine: { hostRole: "registry", host } }),
  observe: async (inputs, look) => ({ survey: await surveyWithOs(inputs.access.host, osRequestOf(inputs), look) }),
  compare: (inputs, { survey }) => ({
    findings: [
      ...compareStamp(inputs.access.host.name, survey, "registry"),
      ...compareMasks(inputs.access.host.name, "registry", inputs.access.masks, survey),
      ...compareRegistryImage(inputs.access.host.name, inputs.image, survey),
      ...compareOwnReviewer(inputs, survey),
      ...compareManagedOs(inputs.access.host.name, osRequestOf(inputs), survey),
    ],
    notices: noticeManagedOs(inputs.access.host.name, osRequestOf(inputs), survey),
  }),
  refusals: [
    (inputs, { survey }) => refuseManagedOs(inputs.access.host.name, osRequestOf(inputs), survey),
    ({ access: { host, adopt } }, { survey }, { stack }) =>
      refuseOtherStack(host.name, readStamp(survey, "registry"), stack, adopt),
    ({ access: { host } }, { survey }) =>
      REGISTRY_UNITS.some((unit) => survey.units.get(unit)?.exists)
        ? refusing(
            `${host.name}: it runs the mirror under systemd already`,
            undefined,
            "put the containers on another machine",
          )
        : [],
  ],
  diff: replaceOnOtherMachine("registry"),
  predict: ({ image }, old) => ({ imageId: (old?.inputs.image.id === image.id && old.outputs.imageId) || UNKNOWN }),

  async converge(inputs, { survey }, step) {
    const { image, access } = inputs;
    const connection = step.run.connect(access.host);
    const { code, stderr } = await connection.attempt(sh`docker version`);
    if (code !== 0)
      throw new Failure(`${connection.name}: its Docker does not answer`, stderr, "install and start Docker there");
    await writeMasks(connection, "registry", access.masks, survey);
    await stamp(connection, "registry", step);
    if (inputs.reviewerKey) await addReviewer(connection);
    await repairHost(connection, step.applyPolicy(compareOwnReviewer(inputs, survey)), "registry");
    await applyOs(connection, osRequestOf(inputs), survey, step);
    if ((await connection.attempt(idOf(image))).code !== 0)
      await loadImage(connection, dockerImages, image, survey.architecture, step.run.bundle(access.bundle), step);
    return { imageId: (await connection.run("find the registry's image", idOf(image))).trim() };
  },

  async remove({ access }, step) {
    const leaving = await findLeaving("registry", access.host, step);
    const isWiped = wipes(access.host.name, leaving, step);
    if (leaving.state !== "ours") return;
    const { connection, survey } = leaving;
    await removeOs(connection, "registry", survey, step);
    const others = otherUsers("registry", survey);
    const last = isWiped && others.length === 0 && [WIPE_FUNCTIONS, WIPE_SHARED];
    const reviewer = !readStamp(survey, "runtime") && removeReviewer(survey);
    await connection.run("remove its stamp", lines(reviewer, removeMasks("registry"), removeStamp("registry"), last));
    const found = ["the registry's image and its volume, if Docker still has them"];
    if (isWiped) await reportLeftovers(connection, "the mirror", { paths: [], units: [], found, others }, step);
  },
};
