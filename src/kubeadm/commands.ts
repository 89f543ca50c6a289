import { randomInt, randomUUID, X509Certificate } from "node:crypto";
import {
  cached,
  Failure,
  lastLines,
  lines,
  orUndefined,
  type Progress,
  type Script,
  sh,
  sha256,
  waitUntilClear,
} from "../base";
import { yamlText } from "../files/managed";
import * as at from "../files/places";
import { openPortFix } from "../host/reach";
import { placeText } from "../host/records";
import { runStep } from "../host/steps";
import type { Survey } from "../host/survey/survey";
import type { KubeClient } from "../kube/client";
import type { DirectApi } from "../kube/direct-api";
import { Api } from "../kube/kubectl-api";
import { SECRETS } from "../kube/objects";
import { type ClusterNode, type ClusterSettings, type SharedSettings, staticPodsOf } from "../render/cluster-settings";
import {
  DISCOVERY_FILE,
  INIT_CONFIG,
  initDocuments,
  joinDocument,
  PATCHES,
  partIds,
  patchFiles,
  withLongTimeouts,
} from "../render/kubeadm";
import { renderKubeconfig } from "../render/kubeconfig";
import { JOIN_GROUP, JOIN_TOKEN } from "../render/pool-login";
import type { Shell } from "../ssh/shell";
import { keepGenerated } from "./generated";
import { kubeadmFailure } from "./health/diagnosis";
import { whileStarting } from "./health/slow-start";
import { explain, FaultWatch } from "./health/watch";
import { writeRelease } from "./release";

/** A load balancer may take a moment to notice a new API server. */
const ENDPOINT_SECONDS = 20;
const LONG_TIMEOUT_CONFIG = `${at.RUN}/first-start.yaml`;
/** Read before the spec's own patches, so that a `resolvConf` among those wins. */
const RESOLVER_PATCH = `${PATCHES}/kubeletconfiguration+merge.yaml`;
const WAIVE_ETCD_FOLDER = "--ignore-preflight-errors=DirAvailable--var-lib-etcd";
/** kubeadm mistakes the `lost+found` of a disk that is mounted there for etcd's data. */
const IF_FRESH_DISK = sh`$([ "$(ls -A ${at.ETCD_DATA} 2>/dev/null)" != lost+found ] || echo ${WAIVE_ETCD_FOLDER})`;

/** The CAs and keys that all control planes share, relative to `PKI`. */
export const pkiFiles = (withEtcd: boolean): string[] => [...at.SHARED_PKI, ...(withEtcd ? at.ETCD_PKI : [])];

const pinOf = cached((ca): string | undefined =>
  orUndefined(() => sha256(new X509Certificate(ca).publicKey.export({ type: "spki", format: "der" }))),
);

/** A cluster is known by its CA's public key, in the form that kubeadm pins. */
export function identityOf(survey: Survey): string | undefined {
  return pinOf(survey.files.get(at.CLUSTER_CA)?.text ?? "");
}

export async function runKubeadm(
  connection: Shell,
  title: string,
  script: Script,
  progress: Progress,
  watch?: (lastLine: string) => Promise<void>,
): Promise<void> {
  const { code, log } = await runStep(connection, title, script, progress, watch);
  if (code !== 0) throw await kubeadmFailure(connection, title, log);
}

function watchStart(
  connection: Shell,
  { startTimeout }: SharedSettings,
  endpoint?: string,
): (lastLine: string) => Promise<void> {
  const [watch, checkProgress] = [new FaultWatch(connection), whileStarting(connection, startTimeout, endpoint)];
  return (line) => watch.check().then(() => checkProgress(line));
}

/** The mark tells our own unfinished attempt, which may be reset, from a working node, which may not. */
function asAttempt(settings: SharedSettings, script: Script): Script {
  return lines(
    placeText(at.ATTEMPT, ""),
    sh`mkdir -p ${PATCHES}; systemctl enable --quiet ${at.KUBELET}`,
    script,
    keepGenerated(partIds(settings)),
    writeRelease(settings.kubernetesVersion),
    sh`find ${at.KUBERNETES} /var/lib/kubelet/pki ! -type l -exec sync {} +`,
    sh`rm ${at.ATTEMPT}; sync ${at.STATE}`,
  );
}

/** `restoring` puts an earlier cluster's keys and data in place. */
export function init(
  connection: Shell,
  node: ClusterNode,
  settings: ClusterSettings,
  progress: Progress,
  restoring?: Script,
): Promise<void> {
  const waived = restoring ? WAIVE_ETCD_FOLDER : IF_FRESH_DISK;
  // The add-ons are applied later, with the image policy in them. Skipping them marks them as disabled in
  // the stored configuration, which the second command undoes.
  const script = sh`${placeText(LONG_TIMEOUT_CONFIG, yamlText(withLongTimeouts(initDocuments(node, settings))))}
kubeadm init --config ${LONG_TIMEOUT_CONFIG} --skip-phases addon/coredns,addon/kube-proxy --skip-token-print ${waived}
rm ${LONG_TIMEOUT_CONFIG}
kubeadm init phase upload-config kubeadm --config ${INIT_CONFIG}`;
  const attempt = asAttempt(settings, lines(restoring, script));
  const watch = watchStart(connection, settings, settings.endpoint);
  return runKubeadm(connection, restoring ? "restoring" : "kubeadm init", attempt, progress, watch);
}

/** What `kubeadm upgrade` renews in the cluster beside the static pods, and then the record that the node is done. */
export function finishRelease(
  connection: Shell,
  { role }: ClusterNode,
  version: string,
  progress: Progress,
): Promise<void> {
  const phases = [
    ["upload-config", "kubelet"],
    ["bootstrap-token", "--skip-token-print"],
  ];
  const script = lines(
    role === "control-plane" && phases.map((phase) => sh`kubeadm init phase ${phase} --config ${INIT_CONFIG}`),
    writeRelease(version),
  );
  return runKubeadm(connection, `finishing the upgrade to ${version}`, script, progress);
}

/** Runs a phase of `kubeadm init` on a control plane, from these settings and not from the files there. */
export function runPhase(api: Api, action: string, settings: ClusterSettings, phase: string[]): Promise<string> {
  const { name, address } = api.connection.host;
  const folder = `${at.RUN}/phase-${randomUUID()}`;
  // These phases use no runtime, and need a socket only so that kubeadm does not search for one.
  const [first, ...rest] = initDocuments(
    { name, address, runtime: "containerd", role: "control-plane", labels: {}, taints: [] },
    settings,
  );
  const config = yamlText([{ ...first, patches: { directory: `${folder}/patches` } }, ...rest]);
  return api.connection.run(
    action,
    lines(
      sh`trap 'rm -rf ${folder}' EXIT`,
      sh`mkdir -p ${`${folder}/patches`}`,
      [...patchFiles(settings, `${folder}/patches`), { path: `${folder}/config.yaml`, text: config }].map(
        ({ path, text }) => sh`printf %s ${text} > ${path}`,
      ),
      sh`KUBEADM_INIT_DRYRUN_DIR=${folder} kubeadm init phase ${phase} --config ${`${folder}/config.yaml`} --kubeconfig ${at.ADMIN_KUBECONFIG}`,
    ),
  );
}

export async function uploadConfiguration(api: Api, settings: ClusterSettings): Promise<void> {
  await runPhase(api, "store the cluster's configuration", settings, ["upload-config", "kubeadm"]);
}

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
