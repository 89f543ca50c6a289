import { type Failure, refusing } from "../../base";
import { isJoined, isUnclaimed, isUnmanaged, membershipOf, REJOIN, refuseRenaming } from "../../host/membership";
import { readStamp, refuseOtherStack } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import { refuseUnmanagedNode } from "../../kubeadm/adopt/refusals";
import { readCheckpoint } from "../../kubeadm/checkpoint";
import { refuseOtherData } from "../../kubeadm/cluster-data";
import { type ClusterNode, isControlPlaneSettings, type SharedSettings } from "../../render/cluster-settings";

/** `isKnown` says that this stack has had the machine as a member before, so that a lost stamp can be renewed. */
export type MemberRule = (
  member: { node: ClusterNode; settings: SharedSettings },
  survey: Survey,
  claim: { stack: string; adopt: boolean; isKnown: boolean },
) => Failure[];

const refuseOtherUse: MemberRule = ({ node, settings }, survey, { adopt, isKnown }) => {
  const [found, membership] = [readStamp(survey, "member"), membershipOf(survey)];
  const refusal = (cause: string, fix: string): Failure[] =>
    refusing(`${node.name}: cannot be a ${node.role} of ${settings.name}`, cause, fix);
  if (membership === "empty") return [];
  if (adopt && isUnclaimed(survey)) return refuseUnmanagedNode(node, settings, survey);
  if (membership === "remains" || (!found && !isKnown && !adopt)) {
    const adoption = membership === "joined" ? "set adopt: true to take its cluster over, " : "";
    return refusal(
      "it holds Kubernetes files that Airlock cannot account for",
      `check the address, ${adoption}or save them and run \`kubeadm reset\` there`,
    );
  }
  if (membership === "partial" || !found) return [];
  const inTwoSteps = `check the address, or ${REJOIN}`;
  if (found.cluster !== settings.name) return refusal(`it is in the cluster ${found.cluster}`, inTwoSteps);
  return found.role === node.role ? [] : refusal(`it is a ${found.role}`, inTwoSteps);
};

/** For the member resources, and for the cluster resource, which inits the first node. */
export const MEMBER_RULES: MemberRule[] = [
  ({ node }, survey, { stack, adopt }) => refuseOtherStack(node.name, readStamp(survey, "member"), stack, adopt),
  ({ node }, survey) => refuseRenaming(node, survey),
  refuseOtherUse,
  ({ node, settings }, survey) => {
    // After an interrupted update, the node's manifests may be the wrong ones.
    const isSettled = isJoined(survey) && !isUnmanaged(survey) && !readCheckpoint(survey);
    return isSettled && isControlPlaneSettings(settings)
      ? refuseOtherData(node.name, settings.components, settings.patches, survey)
      : [];
  },
];
