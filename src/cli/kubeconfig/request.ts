import { KeyObject, webcrypto } from "node:crypto";
import { Name, Pkcs10CertificateRequestGenerator } from "@peculiar/x509";
import { Failure, oneLine } from "../../base";

/** Who a certificate says that its holder is. */
export interface Identity {
  user: string;
  groups: string[];
}

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const UNITS: Record<string, number> = { m: 60, h: 3600, d: 86_400 };
/** The limits of `expirationSeconds`. */
const [SHORTEST, LONGEST] = [600, 2 ** 31 - 1];
/** The names in kubeadm's own certificates. The audit log could not tell a person from those. */
const KUBEADM_USERS = ["kubernetes-admin", "kubernetes-super-admin", "kube-apiserver-kubelet-client"];

function faultOf(name: string): [cause: string, fix: string] | undefined {
  if (name === "" || name !== name.trim() || /[\p{C}\p{Zl}\p{Zp}]/u.test(name))
    return ["it is empty, or has a space at an end or a character that does not show", "type it again"];
  if (name === "system:masters")
    return [
      "that group passes every check, so no one could take its rights away again",
      "use a group of your own, and bind it to the ClusterRole cluster-admin",
    ];
  return /^system:/i.test(name)
    ? ["Kubernetes keeps the names that start with system: for its own parts", "choose another name"]
    : undefined;
}

export function identityOf(user: string, groups: string[]): Identity {
  for (const [flag, name] of [["--user", user] as const, ...groups.map((group) => ["--group", group] as const)]) {
    const fault = faultOf(name);
    if (fault) throw new Failure(`${flag} "${oneLine(name)}" is refused`, ...fault);
  }
  if (KUBEADM_USERS.includes(user))
    throw new Failure(
      `--user "${user}" is refused`,
      "kubeadm's own certificate has that name",
      "use the person's name",
    );
  return { user, groups: [...new Set(groups)] };
}

/** The seconds from `now` until a login ends. A date lasts to its end in UTC. */
export function lifetimeOf(expires: string, now: number): number {
  const refuse = (cause: string): Failure =>
    new Failure(
      `--expires ${oneLine(expires)} is refused`,
      cause,
      "write a time such as 12h or 90d, or a date as YYYY-MM-DD",
    );
  const [, count, unit = ""] = /^(\d+)([mhd])$/.exec(expires) ?? [];
  const end = new Date(`${expires}T23:59:59Z`);
  // Date takes 30 February for a day in March.
  const isDate = /^\d{4}-\d\d-\d\d$/.test(expires) && end.toJSON()?.startsWith(expires);
  if (!count && !isDate) throw refuse("it is neither a time with its unit nor a date");
  const seconds = count ? Number(count) * (UNITS[unit] ?? 0) : Math.floor((end.getTime() - now) / 1000);
  if (seconds < SHORTEST)
    throw refuse(seconds < 0 ? "that day has passed" : "Kubernetes signs for 10 minutes at least");
  if (seconds > LONGEST) throw refuse("Kubernetes signs for 68 years at most");
  return seconds;
}

/** A new private key, and the request to sign its public half. Both in PEM. */
export async function createRequest({ user, groups }: Identity): Promise<{ request: string; privateKey: string }> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  // With its type stated, a value is not searched for quotes and escapes.
  const name = [...groups.map((group) => ({ O: [{ utf8String: group }] })), { CN: [{ utf8String: user }] }];
  const request = await Pkcs10CertificateRequestGenerator.create({
    name: new Name(name),
    keys,
    signingAlgorithm: ALGORITHM,
  });
  return {
    request: `${request.toString("pem")}\n`,
    privateKey: String(KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" })),
  };
}
