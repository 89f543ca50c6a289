import { randomBytes } from "node:crypto";
import { hashSync } from "bcryptjs";
import { UNKNOWN } from "../spec/data";
import { createCa, issueServerCertificate } from "./certificates";
import type { Inputs, Kind, Old } from "./kind";
import { TYPES } from "./types";

/** The registry checks the hash at every request, and a random password of this length needs no slow one. */
const BCRYPT_COST = 4;

export interface CredentialInputs extends Inputs {
  address: string;
}

export interface CredentialOutputs {
  caCertificate: string;
  caKey: string;
  serverCertificate: string;
  serverKey: string;
  pullPassword: string;
  pullHash: string;
  pushPassword: string;
  pushHash: string;
}

/** What stays as it is. The CA and the logins outlive a move to another address. */
function kept(
  { address }: CredentialInputs,
  old?: Old<CredentialInputs, CredentialOutputs>,
): Partial<CredentialOutputs> {
  const { serverCertificate: _certificate, serverKey: _key, ...lasting } = old?.outputs ?? {};
  return old?.inputs.address === address ? old.outputs : lasting;
}

/** The mirror's CA, certificate and logins. They live in the state and on no machine, so they outlive the mirror's. */
export const mirrorCredentials: Kind<CredentialInputs, CredentialOutputs, undefined> = {
  type: TYPES.mirrorCredentials,
  secretOutputs: ["caKey", "serverKey", "pullPassword", "pullHash", "pushPassword", "pushHash"],
  observe: async () => undefined,
  compare: () => [],

  predict: (inputs, old) => ({
    caCertificate: UNKNOWN,
    caKey: UNKNOWN,
    serverCertificate: UNKNOWN,
    serverKey: UNKNOWN,
    pullPassword: UNKNOWN,
    pullHash: UNKNOWN,
    pushPassword: UNKNOWN,
    pushHash: UNKNOWN,
    ...kept(inputs, old),
  }),

  async converge(inputs, _world, step) {
    const { caCertificate, caKey, serverCertificate, serverKey, ...logins } = kept(inputs, step.old);
    const ca = caCertificate && caKey ? { certificate: caCertificate, privateKey: caKey } : await createCa();
    const server =
      serverCertificate && serverKey
        ? { certificate: serverCertificate, privateKey: serverKey }
        : await issueServerCertificate(ca, inputs.address);
    const { pullPassword = randomBytes(24).toString("hex"), pushPassword = randomBytes(24).toString("hex") } = logins;
    return {
      caCertificate: ca.certificate,
      caKey: ca.privateKey,
      serverCertificate: server.certificate,
      serverKey: server.privateKey,
      pullPassword,
      pullHash: logins.pullHash ?? hashSync(pullPassword, BCRYPT_COST),
      pushPassword,
      pushHash: logins.pushHash ?? hashSync(pushPassword, BCRYPT_COST),
    };
  },

  remove: async () => {},
};
