import { parse } from "yaml";
import { orUndefined, type Tree, valueAt } from "../base";
import { yamlDocuments } from "../files/formats";
import type { ApiLogin } from "./direct-api";

/** In PEM. */
interface Credentials {
  certificate: string;
  privateKey: string;
}

const embedded = (holder: unknown, key: string): string =>
  Buffer.from(String(valueAt(holder, [`${key}-data`]) ?? ""), "base64").toString();

function credentialsOf(user: unknown): Credentials {
  return { certificate: embedded(user, "client-certificate"), privateKey: embedded(user, "client-key") };
}

/** Of a kubeconfig with one user. It comes from a host, so it may be missing or damaged. */
export function userIn(kubeconfig: string = ""): Tree | undefined {
  return orUndefined(() => (yamlDocuments(kubeconfig)[0] as { users: [{ user: Tree }] }).users[0].user);
}

export function credentialsIn(kubeconfig: string | undefined): Credentials | undefined {
  const user = userIn(kubeconfig);
  return user && credentialsOf(user);
}

/** Of a kubeconfig that Airlock has written. */
export function loginIn(kubeconfig: string): ApiLogin {
  const { clusters, users } = parse(kubeconfig);
  const [{ name, cluster }] = clusters;
  return {
    name,
    endpoint: cluster.server.replace("https://", ""),
    ca: embedded(cluster, "certificate-authority"),
    ...credentialsOf(users[0].user),
  };
}
