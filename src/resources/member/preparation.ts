import type { Login } from "../../base";
import { compareHost, differs, type Finding } from "../../drift";
import { API_SERVER_FOLDER } from "../../files/places";
import { isJoined, isUnmanaged } from "../../host/membership";
import { compareFirewall } from "../../host/os/firewall";
import { confirmFirewall } from "../../host/os/firewall-readback";
import { compareNodeNetwork } from "../../host/os/routes";
import { compareNoSwap } from "../../host/os/swap";
import { keepalivedTraits } from "../../host/os/virtual-address";
import { restartPods } from "../../host/processes";
import { repairHost } from "../../host/repair";
import { writeMasks } from "../../host/reviewer/masks";
import { usesSelinux } from "../../host/runtime/generation";
import { type ImageSource, stageImages } from "../../host/runtime/images";
import type { Survey } from "../../host/survey/survey";
import type { NodeImage } from "../../images/preload";
import { outdatedParts } from "../../kubeadm/generated";
import { REMOVE_ADDRESS } from "../../kubeadm/reset";
import type { ClusterNode, SharedSettings } from "../../render/cluster-settings";
import { ENCRYPTION } from "../../render/control-plane";
import { nodeOpenings } from "../../render/firewall";
import { KUBEADM_FOLDER } from "../../render/kubeadm";
import { renderMember } from "../../render/member";
import { ADDRESS_UNIT } from "../../render/virtual-address";
import type { DriftOptions } from "../../run/options";
import type { Connection } from "../../ssh/connection";
import { stamp } from "../machine";
import type { Step } from "../resource-type";
import { fixedIn } from "./fixed-settings";

// What the cluster resource, which inits the first node, shares with the member resources.

export interface MemberSettings {
  node: ClusterNode;
  settings: SharedSettings;
  podRange?: string;
  /** The images that only this role runs. */
  images: NodeImage[];
  /** Without one, images are loaded from the bundle. */
  hasMirror: boolean;
}

export interface ImageAccess {
  bundle: string;
  /** For the mirror. The runtime may have an older one until the node's turn. */
  login?: Login;
}

/**
 * An API server that has started since someone changed one of its files keeps the change, whatever the file says later.
 * Where its manifest is about to change, it restarts anyway. Encryption keys have rules of their own.
 */
function withRestart(settings: SharedSettings, survey: Survey): (finding: Finding) => Finding {
  const runsOn =
    isJoined(survey) &&
    !isUnmanaged(survey) &&
    survey.staticPods.get("kube-apiserver")?.command !== undefined &&
    !outdatedParts(settings, survey).some(([part]) => part === "kube-apiserver");
  return (finding) => {
    const path = finding.repair?.write?.path ?? "";
    if (!runsOn || !path.startsWith(`${API_SERVER_FOLDER}/`) || path === ENCRYPTION) return finding;
    const repair = { ...finding.repair, finally: restartPods(["kube-apiserver"]) };
    return { ...finding, disturbs: "API server restart", repair };
  };
}

export const restartsApiServer = ({ disturbs }: Finding): boolean => disturbs === "API server restart";

export function compareMemberFiles({ node, settings, podRange }: MemberSettings, survey: Survey): Finding[] {
  const traits = { selinux: usesSelinux(survey), ...keepalivedTraits(survey) };
  const config = renderMember(node, settings, podRange, traits);
  const hasOldAddress = survey.units.get(ADDRESS_UNIT)?.exists && !config.units.includes(ADDRESS_UNIT);
  const target = { kind: "unit", name: ADDRESS_UNIT } as const;
  const repair = { run: REMOVE_ADDRESS };
  return [
    ...compareHost(node.name, config, survey).map(withRestart(settings, survey)),
    ...(hasOldAddress ? differs({ node: node.name, target, found: "present", wanted: "absent", repair }) : []),
    ...compareNodeNetwork(node.name, settings.network, survey),
    ...compareNoSwap(node.name, settings.kubelet.failSwapOn === false, survey),
    ...compareFirewall(node.name, "node", nodeOpenings(node, settings), survey),
  ];
}

/** Where VRRP is blocked, a machine that has not joined yet would take the address with no API server behind it. */
export const startsAddress = ({ repair }: Finding): boolean => repair?.start === ADDRESS_UNIT;

/** A static pod that restarts reads these, so while its manifest is about to change, they change with it. */
export function waitsForTurn({ settings }: MemberSettings, survey: Survey): (finding: Finding) => boolean {
  const isChanging = isJoined(survey) && !isUnmanaged(survey) && outdatedParts(settings, survey).length > 0;
  return (finding) => {
    const { target } = finding;
    return (
      restartsApiServer(finding) ||
      (isChanging && target.kind === "file" && target.path.startsWith(`${KUBEADM_FOLDER}/`))
    );
  };
}

/** The runtime of a node that is being adopted trusts the mirror only after its restart, so it loads from the bundle. */
export async function imageSourceFor(
  survey: Survey,
  hasMirror: boolean,
  { bundle: path, login }: ImageAccess,
  { run }: Step,
): Promise<ImageSource> {
  const bundle = run.bundle(path);
  const hasImages = (): Promise<boolean> =>
    bundle().then(
      ({ images }) => images.size > 0,
      () => false,
    );
  return !hasMirror || (isUnmanaged(survey) && (await hasImages())) ? { bundle } : { login };
}

/** All that comes before an init, a join or a restart. On a working node it disturbs nothing. */
export async function prepareMember(
  connection: Connection,
  candidate: MemberSettings,
  supplies: ImageAccess & Pick<DriftOptions, "masks">,
  survey: Survey,
  step: Step,
  isJoining: boolean = false,
): Promise<void> {
  const { node, settings, images, hasMirror } = candidate;
  await writeMasks(connection, "member", supplies.masks, survey);
  await stamp(connection, "member", step, { cluster: settings.name, role: node.role, fixed: fixedIn(settings) });
  const waits = isJoining ? startsAddress : waitsForTurn(candidate, survey);
  const findings = compareMemberFiles(candidate, survey).filter((each) => !waits(each));
  await repairHost(connection, step.applyPolicy(findings), "member");
  await confirmFirewall(connection, "node", nodeOpenings(node, settings), survey, step);
  const supply = await imageSourceFor(survey, hasMirror, supplies, step);
  await stageImages(connection, "member", images, supply, survey, step);
}
