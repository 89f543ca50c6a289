import { hasUnknown, pick, UNKNOWN } from "../../base";
import type { Old, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";
import { type CredentialInputs, type CredentialOutputs, compareServer, lasts, newServer } from "./credentials";

export interface ReplicaCertificateInputs extends Pick<CredentialOutputs, "caCertificate"> {
  /** Of the machine. */
  name: string;
  address: string;
  access: CredentialInputs["access"] & Pick<CredentialOutputs, "caKey" | "bridge">;
}

export type ReplicaCertificateOutputs = Pick<CredentialOutputs, "serverCertificate" | "serverKey">;
type Before = Old<ReplicaCertificateInputs, ReplicaCertificateOutputs> | undefined;

function kept(inputs: ReplicaCertificateInputs, old: Before): ReplicaCertificateOutputs | undefined {
  if (!old?.outputs.serverCertificate || hasUnknown(inputs)) return undefined;
  const isSame = old.inputs.address === inputs.address && old.inputs.caCertificate === inputs.caCertificate;
  return isSame && lasts(old.outputs.serverCertificate, inputs.access)
    ? pick(old.outputs as ReplicaCertificateOutputs, "serverCertificate", "serverKey")
    : undefined;
}

/** Each further machine of a mirror has a certificate of its own, so that adding one changes nothing on the others. */
export const replicaCertificate: ResourceType<ReplicaCertificateInputs, ReplicaCertificateOutputs> = {
  type: TYPES.replicaCertificate,
  secretOutputs: ["serverKey"],
  diff: ({ name, access }, { outputs }) => ({ renewals: compareServer(name, outputs.serverCertificate, access) }),
  predict: (inputs, old) => kept(inputs, old) ?? { serverCertificate: UNKNOWN, serverKey: UNKNOWN },
  converge: async (inputs, _world, { old }) =>
    kept(inputs, old) ?? newServer(inputs, { ...inputs.access, caCertificate: inputs.caCertificate }),
};
