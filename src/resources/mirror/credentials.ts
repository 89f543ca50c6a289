import { randomBytes } from "node:crypto";
import { hashSync } from "bcryptjs";
import { pick, UNKNOWN } from "../../base";
import { differs, type Finding } from "../../drift";
import { compareExpiry, endsWithin, OWN_CLOCK, startsLater } from "../../kubeadm/certs/expiry";
import { mirrorUser } from "../../render/registry";
import { MIRROR } from "../../run/mirror-access";
import type { MirrorSpec } from "../../spec/schema/cluster";
import type { Old, ResourceType } from "../resource-type";
import { TYPES } from "../tokens";
import { createCa, crossSign, issueServerCertificate } from "./certificates";

/** The registry checks the hash at every request, and a random password of this length needs no slow one. */
const BCRYPT_COST = 4;

export interface CredentialInputs extends Pick<MirrorSpec, "caGeneration" | "loginGeneration"> {
  address: string;
  access: { renewWithinDays: number; days?: number; strict?: boolean };
}

/** Each group is regenerated as a whole. */
const GROUPS = {
  /** `bridge` is the CA's certificate as the former CA has signed it, or nothing. */
  ca: ["caCertificate", "caKey", "bridge"],
  server: ["serverCertificate", "serverKey"],
  logins: ["pullPassword", "pullHash", "pushPassword", "pushHash", "formerLogin"],
} as const;

type Group<G extends keyof typeof GROUPS> = Record<(typeof GROUPS)[G][number], string>;
export type CredentialOutputs = Group<keyof typeof GROUPS>;
type Before = Old<CredentialInputs, CredentialOutputs> | undefined;

export const lasts = (certificate: string, { renewWithinDays }: CredentialInputs["access"]): boolean =>
  !endsWithin(certificate, OWN_CLOCK, renewWithinDays) && !startsLater(certificate, OWN_CLOCK);

export function compareServer(
  node: string,
  certificate: string | undefined,
  { renewWithinDays }: CredentialInputs["access"],
): Finding[] {
  return [
    ...compareExpiry(node, "that it serves", certificate, renewWithinDays, "mirror restart"),
    // It was made under a clock that was far ahead, and has been set since.
    ...differs({
      node,
      target: { kind: "certificate", name: "that it serves" },
      found: startsLater(certificate ?? "", OWN_CLOCK) ? "not valid yet" : "valid",
      wanted: "valid",
      disturbs: "mirror restart",
    }),
  ];
}

/** The groups that stay as they are. The CA and the passwords outlive a move to another address. */
function kept(inputs: CredentialInputs, old: Before): { [G in keyof typeof GROUPS]?: Group<G> } {
  if (!old?.outputs.caKey) return {};
  const outputs = old.outputs as CredentialOutputs;
  const isSame = (key: keyof CredentialInputs): boolean => old.inputs[key] === inputs[key];
  const keepsCa = isSame("caGeneration") && lasts(outputs.caCertificate, inputs.access);
  const keepsServer = keepsCa && isSame("address") && lasts(outputs.serverCertificate, inputs.access);
  return {
    ca: keepsCa ? pick(outputs, ...GROUPS.ca) : undefined,
    server: keepsServer ? pick(outputs, ...GROUPS.server) : undefined,
    logins: isSame("loginGeneration") ? pick(outputs, ...GROUPS.logins) : undefined,
  };
}

async function newCa(old: Before): Promise<Group<"ca">> {
  const { certificate, privateKey } = await createCa();
  const { caCertificate, caKey } = old?.outputs ?? {};
  const bridge =
    caCertificate && caKey ? await crossSign({ certificate: caCertificate, privateKey: caKey }, certificate) : "";
  return { caCertificate: certificate, caKey: privateKey, bridge };
}

export async function newServer(
  { address, access }: Pick<CredentialInputs, "address" | "access">,
  ca: Group<"ca">,
): Promise<Group<"server">> {
  const issuer = { certificate: ca.caCertificate, privateKey: ca.caKey };
  const issued = await issueServerCertificate(issuer, address, access.days);
  return { serverCertificate: issued.certificate + ca.bridge, serverKey: issued.privateKey };
}

function newLogins(old: Before): Group<"logins"> {
  const [pullPassword, pushPassword] = [randomBytes(24).toString("hex"), randomBytes(24).toString("hex")];
  return {
    ...{ pullPassword, pullHash: hashSync(pullPassword, BCRYPT_COST) },
    ...{ pushPassword, pushHash: hashSync(pushPassword, BCRYPT_COST) },
    formerLogin: old?.outputs.pullHash
      ? `${mirrorUser("pull", old.inputs.loginGeneration)}:${old.outputs.pullHash}\n`
      : "",
  };
}

/** The mirror's CA, certificate and passwords. They are kept in the state, so they outlive the mirror's machine. */
export const mirrorCredentials: ResourceType<CredentialInputs, CredentialOutputs> = {
  type: TYPES.mirrorCredentials,
  secretOutputs: ["caKey", "serverKey", "pullPassword", "pullHash", "pushPassword", "pushHash"],

  diff: ({ access }, { outputs }) => ({
    renewals: [
      ...compareExpiry(MIRROR, "of its CA", outputs.caCertificate, access.renewWithinDays, "mirror restart"),
      ...compareServer(MIRROR, outputs.serverCertificate, access),
    ],
  }),

  predict(inputs, old) {
    const { ca, server, logins } = kept(inputs, old);
    const unknown = Object.fromEntries(Object.values(GROUPS).flatMap((keys) => keys.map((key) => [key, UNKNOWN])));
    return { ...unknown, ...ca, ...server, ...logins } as CredentialOutputs;
  },

  async converge(inputs, _world, { old }) {
    const staying = kept(inputs, old);
    const ca = staying.ca ?? (await newCa(old));
    return { ...ca, ...(staying.server ?? (await newServer(inputs, ca))), ...(staying.logins ?? newLogins(old)) };
  },
};
