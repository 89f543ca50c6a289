import { addressesOf } from "../base";
import type { HostConfig } from "../files/managed";
import { type ClusterNode, isControlPlaneSettings, type SharedSettings } from "./cluster-settings";
import { KUBEADM_FOLDER, kubeadmFiles, PATCHES } from "./kubeadm";
import { renderNodeNetwork } from "./network";
import { selinuxPatches } from "./selinux";
import { type HostTraits, renderVirtualAddress } from "./virtual-address";

/** What a member of the cluster holds, apart from what kubeadm generates. */
export function renderMember(
  node: ClusterNode,
  settings: SharedSettings,
  podRange?: string,
  traits: HostTraits = {},
): HostConfig {
  const address = isControlPlaneSettings(settings) && settings.virtualAddress;
  const parts = [
    renderNodeNetwork(addressesOf(node), settings.network, podRange),
    ...(address ? [renderVirtualAddress(node.address, address, traits)] : []),
  ];
  return {
    files: [
      ...kubeadmFiles(node, settings),
      ...(traits.selinux ? selinuxPatches(settings, PATCHES) : []),
      ...parts.flatMap(({ files }) => files),
    ],
    units: parts.flatMap(({ units }) => units),
    ownedFolders: [KUBEADM_FOLDER],
  };
}
