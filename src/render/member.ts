import { addressesOf } from "../spec/addresses";
import type { ClusterNode, SharedSettings } from "./cluster-settings";
import type { HostConfig } from "./files";
import { KUBEADM_FOLDER, kubeadmFiles } from "./kubeadm";
import { renderNodeNetwork } from "./network";

/** What a member of the cluster holds, apart from what kubeadm generates. */
export function renderMember(node: ClusterNode, settings: SharedSettings, podRange?: string): HostConfig {
  const { files, units } = renderNodeNetwork(addressesOf(node), settings.network, podRange);
  return { files: [...kubeadmFiles(node, settings), ...files], units, ownedFolders: [KUBEADM_FOLDER] };
}
