import { addressesOf } from "../spec/addresses";
import { type ClusterNode, isControlPlaneSettings, type SharedSettings } from "./cluster-settings";
import type { HostConfig } from "./files";
import { KUBEADM_FOLDER, kubeadmFiles } from "./kubeadm";
import { renderNodeNetwork } from "./network";
import { renderVirtualAddress } from "./virtual-address";

/** What a member of the cluster holds, apart from what kubeadm generates. */
export function renderMember(node: ClusterNode, settings: SharedSettings, podRange?: string): HostConfig {
  const address = isControlPlaneSettings(settings) && settings.virtualAddress;
  const parts = [
    renderNodeNetwork(addressesOf(node), settings.network, podRange),
    ...(address ? [renderVirtualAddress(node.address, address)] : []),
  ];
  return {
    files: [...kubeadmFiles(node, settings), ...parts.flatMap(({ files }) => files)],
    units: parts.flatMap(({ units }) => units),
    ownedFolders: [KUBEADM_FOLDER],
  };
}
