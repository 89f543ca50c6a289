import type { Tree } from "../base";
import { yamlText } from "../files/managed";

/** Its entries are named after the cluster, so that the files of several clusters can be merged. */
export function renderKubeconfig(name: string, endpoint: string, ca: string, userName: string, user: Tree): string {
  const cluster = { server: `https://${endpoint}`, "certificate-authority-data": Buffer.from(ca).toString("base64") };
  return yamlText([
    {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name, cluster }],
      users: [{ name: `${name}-${userName}`, user }],
      contexts: [{ name, context: { cluster: name, user: `${name}-${userName}` } }],
      "current-context": name,
    },
  ]);
}
