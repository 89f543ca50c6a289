import { basicCredentials, hexOf, sha256 } from "../../base";
import { isText, type ManagedFile } from "../../files/managed";
import type { MaskOwner } from "../../host/reviewer/masks";
import { SERVICES, settingsId } from "../../kubeadm/services/compare";
import type { Mask } from "../../masking/masker";
import { markedDigest, maskOfFile } from "../../masking/rules";
import { isControlPlaneSettings, type SharedSettings } from "../../render/cluster-settings";
import { apiServerFiles, configMark, encryptionKeyId } from "../../render/control-plane";
import { partIds } from "../../render/kubeadm";
import { userFile } from "../../render/os";
import { renderRegistry } from "../../render/registry";
import { generationId } from "../../render/runtime";
import type { OsSettings } from "../../spec/file/os";
import type { ClusterInputs } from "../cluster/inputs";
import type { ServiceInputs } from "../cluster/services";
import type { MemberInputs } from "../member/inputs";
import type { RegistryInputs } from "../mirror/registry";
import type { RegistryImageInputs } from "../mirror/registry-image";
import type { RuntimeInputs } from "../runtime/inputs";
import { TYPES } from "../tokens";

// A host holds more than a resource's secrets: it also holds what is computed from them, and a password could be
// guessed from a hash. So each such text is computed a second time from the masked inputs, and masked by the result.

export interface Derivation<I> {
  owner: MaskOwner;
  /** Fingerprints and encodings, always in the same order. */
  texts?(inputs: I): string[];
  /** Of these, a file that is wholly secret gets a mask. */
  files?(inputs: I): ManagedFile[];
}

function textsOfSettings({ settings }: { settings: SharedSettings }): string[] {
  const ids = partIds(settings).map(([, id]) => id);
  if (!isControlPlaneSettings(settings)) return ids;
  const keys = settings.components.apiServer.encryptionKeys.map(encryptionKeyId);
  return [...ids, configMark(settings), ...keys];
}

const MEMBER: Derivation<MemberInputs | ClusterInputs> = {
  owner: "member",
  texts: textsOfSettings,
  files: ({ settings }) => (isControlPlaneSettings(settings) ? apiServerFiles(settings) : []),
};

const DERIVATIONS = {
  [TYPES.registry]: {
    owner: "registry",
    // The former login stays for a while.
    files: (inputs) => [inputs, { ...inputs, formerLogin: "" }].flatMap((each) => renderRegistry(each).files),
  } satisfies Derivation<RegistryInputs>,
  [TYPES.registryImage]: { owner: "registry" } satisfies Derivation<RegistryImageInputs>,
  [TYPES.nodeRuntime]: {
    owner: "runtime",
    texts: (inputs) => [generationId(inputs), inputs.mirror?.pull ? basicCredentials(inputs.mirror.pull) : ""],
  } satisfies Derivation<RuntimeInputs>,
  [TYPES.cluster]: MEMBER,
  [TYPES.controlPlaneNode]: MEMBER,
  [TYPES.workerNode]: MEMBER,
  [TYPES.clusterServices]: {
    owner: "services",
    texts: (inputs) => SERVICES.map(({ role }) => settingsId(inputs, role)),
  } satisfies Derivation<ServiceInputs>,
};

type OnHosts = { os?: OsSettings };

/** Undefined for a resource that writes no secret to a machine. */
export const derivationOf = (type: string): Derivation<OnHosts> | undefined =>
  (DERIVATIONS as Record<string, Derivation<never>>)[type] as Derivation<OnHosts> | undefined;

const secretOsFiles = ({ os }: OnHosts): Buffer[] =>
  Object.entries(os?.files ?? {}).flatMap(([path, file]) =>
    file.secret ? Buffer.from(userFile(path, file).text, "latin1") : [],
  );

export function derivedMasks({ texts, files }: Derivation<OnHosts>, inputs: OnHosts, masked: OnHosts): Mask[] {
  const pairs = <T>(derive: (from: OnHosts) => T[], toMask: (real: T, shown: T) => Mask): Mask[] => {
    const shown = derive(masked);
    return derive(inputs).map((real, index) => toMask(real, shown[index] as T));
  };
  const secretTexts = (from: OnHosts): string[] =>
    (files?.(from) ?? []).filter(isText).flatMap(({ secret, text }) => (secret ? text : []));
  return [
    ...pairs(
      (from) => texts?.(from) ?? [],
      (text, shown) => ({ text, masked: shown }),
    ),
    ...pairs(secretTexts, maskOfFile),
    ...pairs(secretOsFiles, (real, shown) => ({
      text: markedDigest(real),
      masked: hexOf(sha256(shown)),
    })),
  ];
}
