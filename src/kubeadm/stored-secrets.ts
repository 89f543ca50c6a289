import type { Progress } from "../base";
import { hasEtcd } from "../host/survey/kubeadm-files";
import type { Survey } from "../host/survey/survey";
import type { Api } from "../kube/kubectl-api";
import { listJson } from "../kube/objects";
import type { Shell } from "../ssh/shell";
import type { EncryptionKey, StoredSecret } from "./encryption-keys";
import { askEtcd } from "./etcd/etcdctl";
import { inPrefix, prefixOn } from "./etcd/snapshot";

/** A Secret may take 1 MiB, and a command's output 64. */
const PAGE = 32;
const NONCE_BYTES = 24;
const KEY_BYTES = 32;
const NAMES_AT_ONCE = 50;

/** Tries keys on a value as the API server has stored it: a prefix, a nonce and the sealed object. */
export function examineSecret(name: string, value: Buffer, keys: EncryptionKey[]): StoredSecret {
  const [prefix, provider, keyName] = /^k8s:enc:(\w+):v\d:([^:]*):/.exec(value.toString("latin1", 0, 512)) ?? [];
  if (!prefix) return { name };
  // Loaded here, since a usual preview opens no Secret.
  const { secretbox } = require("tweetnacl") as typeof import("tweetnacl");
  const nonce = value.subarray(prefix.length, prefix.length + NONCE_BYTES);
  const box = value.subarray(prefix.length + NONCE_BYTES);
  const openedBy = keys.filter((key) => {
    const bytes = Buffer.from(key.secretKey, "base64");
    const fits =
      provider === "secretbox" && key.name === keyName && bytes.length === KEY_BYTES && nonce.length === NONCE_BYTES;
    return fits && secretbox.open(box, nonce, bytes) !== null;
  });
  return { name, keyName, openedBy };
}

interface Page {
  kvs?: { key: string; value?: string }[];
  more?: boolean;
}

/** Reads every Secret from a control plane's own etcd, which needs no API server. Nothing, if that etcd does not answer. */
export async function readStoredSecrets(
  connection: Shell,
  survey: Survey,
  keys: EncryptionKey[],
): Promise<StoredSecret[] | undefined> {
  if (!hasEtcd(survey)) return undefined;
  const folder = inPrefix(prefixOn(survey), "secrets");
  const secrets: StoredSecret[] = [];
  for (let [from, more] = [`${folder}/`, true]; more; ) {
    // "0" is the character after "/", and "!" comes before any that a name may have.
    const { code, stdout } = await connection.attempt(
      askEtcd(connection, "get", from, `${folder}0`, `--limit=${PAGE}`, "-w", "json"),
    );
    if (code !== 0 || !stdout.startsWith("{")) return undefined;
    const page = JSON.parse(stdout) as Page;
    for (const { key, value = "" } of page.kvs ?? []) {
      const path = Buffer.from(key, "base64").toString();
      secrets.push(examineSecret(path.slice(folder.length + 1), Buffer.from(value, "base64"), keys));
      from = `${path}!`;
    }
    more = page.more === true;
  }
  return secrets;
}

export async function listSecrets(api: Api): Promise<string[]> {
  const template = `go-template={{range .items}}{{.metadata.namespace}}/{{.metadata.name}}{{"\\n"}}{{end}}`;
  return (await api.run("list the Secrets", ["get", "secrets", "--all-namespaces", "-o", template]))
    .split("\n")
    .filter(Boolean);
}

/** An empty patch changes nothing, and makes the API server store an object with its first key. Returns the errors. */
export async function rewriteSecrets(api: Api, names: string[], progress: Progress): Promise<string[]> {
  const refusals: string[] = [];
  for (let done = 0; done < names.length; done += NAMES_AT_ONCE) {
    progress.signal.throwIfAborted();
    progress.status(`encrypting Secrets: ${done} of ${names.length}`);
    const items = names.slice(done, done + NAMES_AT_ONCE).map((each) => {
      const [namespace, name] = each.split("/");
      return { apiVersion: "v1", kind: "Secret", metadata: { namespace, name } };
    });
    const args = ["patch", "--namespace=", "--type=merge", "--patch={}", "-f", "-"];
    const { code, stderr } = await api.attempt(args, listJson(items));
    const said = code === 0 ? [] : stderr.trim().split("\n");
    refusals.push(...said.filter((line) => !line.includes("(NotFound)")));
  }
  return refusals;
}
