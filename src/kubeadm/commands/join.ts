import { randomInt } from "node:crypto";
import { Failure, lastLines, lines, type Progress, sh, waitUntilClear } from "../../base";
import { yamlText } from "../../files/managed";
import * as at from "../../files/places";
import { pkiFiles } from "../../files/places";
import { openPortFix } from "../../host/reach";
import { placeText } from "../../host/records";
import type { KubeClient } from "../../kube/client";
import type { DirectApi } from "../../kube/direct-api";
import { Api } from "../../kube/kubectl-api";
import { SECRETS } from "../../kube/objects";
import { type ClusterNode, type SharedSettings, staticPodsOf } from "../../render/cluster-settings";
import { DISCOVERY_FILE, joinDocument, PATCHES, withLongTimeouts } from "../../render/kubeadm";
import { renderKubeconfig } from "../../render/kubeconfig";
import { JOIN_GROUP, JOIN_TOKEN } from "../../render/pool-login";
import type { Shell } from "../../ssh/shell";
import { explain } from "../health/watch";
import { asAttempt, IF_FRESH_DISK, LONG_TIMEOUT_CONFIG, runKubeadm, watchStart } from "./run";

/** A load balancer may take a moment to notice a new API server. */
const ENDPOINT_SECONDS = 20;
/** Read before the spec's own patches, so that a `resolvConf` among those wins. */
const RESOLVER_PATCH = `${PATCHES}/kubeletconfiguration+merge.yaml`;

/** kubeadm would try a wrong endpoint for five minutes, and give the reason only in its verbose log. */
async function awaitEndpoint(connection: Shell, endpoint: string, ca: string, progress: Progress): Promise<void> {
  const fail = (cause: string): Failure =>
    new Failure(
      `${connection.name}: cannot use the endpoint ${endpoint}`,
      cause,
      explain(cause)?.fix ?? `check its load balancer; ${openPortFix(endpoint)}`,
    );
  const obstacle = await waitUntilClear(progress, ENDPOINT_SECONDS, async () => {
    const { code, stderr } = await connection.attempt(
      sh`mkdir -p ${at.RUN}; trap 'rm -f ${at.RUN}/probe.conf' EXIT; cat > ${at.RUN}/probe.conf
kubectl --kubeconfig ${at.RUN}/probe.conf --request-timeout 3s --cache-dir /dev/null/none get --raw /version`,
      { input: renderKubeconfig("probe", endpoint, ca, "none", { token: "none" }) },
    );
    const said = lastLines(stderr, 1);
    if (/x509/.test(said)) throw fail(said);
    // An authentication error shows that the right server answers.
    return code === 0 || /logged in|Unauthorized|provide credentials/.test(said) ? undefined : said;
  });
  if (obstacle) throw fail(obstacle);
}

const TOKEN_SECONDS = 15 * 60;

async function createToken(api: KubeClient, connection: Shell, node: string): Promise<string> {
  // The cluster judges its expiry, and the site's clocks need not agree with this machine's.
  const now = Number(await connection.run("read its clock", sh`date +%s`));
  const description = `Airlock: joining ${node}`;
  const word = (length: number): string => Array.from({ length }, () => randomInt(36).toString(36)).join("");
  const [id, secret] = [word(6), word(16)];
  const stringData = {
    ...{ description, "token-id": id, "token-secret": secret, "auth-extra-groups": JOIN_GROUP },
    "usage-bootstrap-authentication": "true",
    expiration: new Date(1000 * (now + TOKEN_SECONDS)).toISOString().replace(/\.\d+/, ""),
  };
  const metadata = { name: `bootstrap-token-${id}` };
  const refusal = await api.write("create", SECRETS, { metadata, type: JOIN_TOKEN, stringData });
  if (refusal) throw new Failure(`${node}: cannot get a join token`, refusal, "run pulumi up again");
  return `${id}.${secret}`;
}

async function readPki(api: Api | DirectApi, names: string[]): Promise<string[]> {
  if (!(api instanceof Api)) return [api.login.ca];
  const script = lines(names.map((name) => sh`cat ${`${at.PKI}/${name}`}; printf '\0'`));
  return (await api.connection.run("read the cluster's certificates", script)).split("\0");
}

/** Joins with a token that exists for this join alone, and shows in no argument, state or lasting file. */
export async function join(
  connection: Shell,
  api: Api | DirectApi,
  node: ClusterNode,
  settings: SharedSettings,
  progress: Progress,
): Promise<void> {
  // The keys go from one control plane to the next over SSH, so no copy waits in the cluster to expire.

  const names = node.role === "control-plane" ? pkiFiles(staticPodsOf(settings).includes("etcd")) : ["ca.crt"];
  const contents = await readPki(api, names);
  await awaitEndpoint(connection, settings.endpoint, contents[0] ?? "", progress);
  const token = await createToken(api, connection, node.name);
  const pki = node.role === "control-plane" ? names : [];
  const script = lines(
    pki.map((name, index) =>
      placeText(`${at.PKI}/${name}`, contents[index] ?? "", name.endsWith(".crt") ? "644" : "600"),
    ),
    placeText(DISCOVERY_FILE, renderKubeconfig(settings.name, settings.endpoint, contents[0] ?? "", "join", { token })),
    placeText(LONG_TIMEOUT_CONFIG, yamlText(withLongTimeouts([joinDocument(node, settings)]))),
    // Most releases of kubeadm store the first node's path to the file of systemd-resolved, and give it to every node.
    sh`systemctl is-active --quiet systemd-resolved || echo 'resolvConf: null' > ${RESOLVER_PATCH}`,
    sh`status=0; kubeadm join --config ${LONG_TIMEOUT_CONFIG} ${IF_FRESH_DISK} || status=$?`,
    sh`rm -f ${DISCOVERY_FILE} ${LONG_TIMEOUT_CONFIG} ${RESOLVER_PATCH}; [ "$status" = 0 ]`,
  );
  try {
    const watch = watchStart(connection, settings);
    await runKubeadm(connection, "kubeadm join", asAttempt(settings, script), progress, watch);
  } finally {
    // After a cancel the join goes on, and still needs the token. It expires by itself if it is not deleted.
    if (!progress.signal.aborted) await api.remove(`${SECRETS}/bootstrap-token-${token.split(".")[0]}`).catch(() => {});
  }
}
