import { type Failure, refusing } from "../base";
import { ATTEMPT, CLUSTER_CA, ETCD_DATA, KUBELET_KUBECONFIG, MANIFESTS } from "../files/places";
import { refuseHalfReaddressed } from "./readdress-record";
import { readStamp } from "./stamp";
import { hasGenerated } from "./survey/kubeadm-files";
import type { Survey } from "./survey/survey";

export const REJOIN = "remove the node with one pulumi up and add it with the next";

/** `partial` is an init or a join of Airlock's own that did not finish. `remains` is Kubernetes data of unknown origin. */
type Membership = "empty" | "partial" | "joined" | "remains";

export function membershipOf(survey: Survey): Membership {
  const { files, present } = survey;
  if (files.has(ATTEMPT)) return "partial";
  if (files.has(KUBELET_KUBECONFIG) || (files.has(CLUSTER_CA) && hasGenerated(survey))) return "joined";
  const hasManifests = [...files.keys()].some((path) => path.startsWith(`${MANIFESTS}/`));
  return hasManifests || files.has(CLUSTER_CA) || present.includes(`${ETCD_DATA}/member`) ? "remains" : "empty";
}

export const isJoined = (survey: Survey): boolean => membershipOf(survey) === "joined";

/** A node's certificates hold its name and its address. */
export function refuseRenaming(node: { name: string; address: string }, survey: Survey): Failure[] {
  const interrupted = isJoined(survey) ? refuseHalfReaddressed(node.name, survey) : [];
  if (interrupted.length > 0) return interrupted;
  const stamp = isJoined(survey) ? readStamp(survey, "member") : undefined;
  const fixed = [
    ["name", node.name, stamp?.node],
    ["address", node.address, stamp?.address],
  ] as const;
  return fixed
    .filter(([, wanted, found]) => found !== undefined && found !== wanted)
    .flatMap(([what, wanted, found]) =>
      refusing(
        `${node.name}: a node cannot change its ${what}`,
        `this machine is in the cluster ${stamp?.cluster} as ${found}, and the spec says ${wanted}`,
        `put the ${what} back, ${what === "address" ? "run `airlock readdress`, " : ""}or ${REJOIN}`,
      ),
    );
}

/** A node whose kubeadm files Airlock has not written yet. Adoption changes that, node by node. */
export const isUnmanaged = (survey: Survey): boolean => isJoined(survey) && !hasGenerated(survey);

/** No stack has started to manage it. */
export const isUnclaimed = (survey: Survey): boolean => isUnmanaged(survey) && !readStamp(survey, "member");
