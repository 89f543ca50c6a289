import { Failure, hostPort, lines, type Script, sh } from "../../base";
import { ETCD_DATA, KUBELET, KUBERNETES, PKI, RESTORE } from "../../files/places";
import { endPods, pidsOf } from "../../host/processes";
import { readRecord } from "../../host/records";
import { manifestPath } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import type { KubeClient } from "../../kube/client";
import type { Api } from "../../kube/kubectl-api";
import type { KubeObject } from "../../kube/objects";
import { type ClusterNode, type ClusterSettings, CONTROL_PLANE_ROLE } from "../../render/cluster-settings";
import { INIT_CONFIG } from "../../render/kubeadm";
import { GATE_LEASE } from "../../render/pool-login";
import { DEFAULT_ETCD_PREFIX } from "../../spec/names";
import type { ControlPlaneOptions } from "../../spec/schema/cluster";
import { CHECKSUMS, ETCD_SNAPSHOT, PROVEN, pendingRestore } from "./backup-format";
import { type Contents, inScratch, readContents, restoreInto } from "./snapshot";

const ETCD_START_SECONDS = 120;
/** Far past any revision that a client can have seen, so that all of them list again. */
const REVISION_BUMP = 1_000_000_000;

/** What the backup that waits on a host held when `airlock restore` tried it. */
export const provenContents = (survey: Survey): Contents | undefined =>
  readRecord<Contents>(survey, `${RESTORE}/${PROVEN}`);

/** For data that clients will use, where etcd can raise its revision. */
export function restoreAhead(...args: Parameters<typeof restoreInto>): Script {
  return lines(
    sh`set --; case $("$offline" snapshot restore --help) in *--bump-revision*) set -- --bump-revision ${REVISION_BUMP} --mark-compacted ;; esac`,
    restoreInto(...args),
  );
}

/** etcd's binaries are in its image, so an empty etcd runs until they are copied. No API server does, so no node sees an empty cluster. */
function restoreData({ name, address }: ClusterNode, prefix: string, expected?: Contents): Script {
  const folder = `${ETCD_DATA}/airlock-restored`;
  const work = lines(
    sh`[ -f bin/etcd ] || fail "etcd did not start within" ${ETCD_START_SECONDS} s
systemctl stop ${KUBELET}`,
    endPods(["etcd"]),
    restoreAhead(`${RESTORE}/${ETCD_SNAPSHOT}`, folder, name, new Map([[name, `https://${hostPort(address, 2380)}`]])),
    readContents(folder, prefix),
    expected &&
      sh`[ "$keys" = ${expected.keys} ] || fail "the restored data has $keys keys, and the backup" ${expected.keys}`,
  );
  return lines(
    [["certs", "all"], ["kubeconfig", "kubelet"], ["etcd", "local"], ["kubelet-start"]].map(
      (phase) => sh`kubeadm init phase ${phase} --config ${INIT_CONFIG}`,
    ),
    sh`for _ in $(seq ${ETCD_START_SECONDS}); do [ -z "$(${pidsOf(["etcd"])})" ] || break; sleep 1; done`,
    inScratch(`${RESTORE}/scratch`, work),
    sh`rm -rf ${ETCD_DATA}/member ${manifestPath("etcd")} ${KUBERNETES}/kubelet.conf
mv ${folder}/member ${ETCD_DATA}/; rmdir ${folder}; sync -f ${ETCD_DATA}`,
  );
}

export const prefixIn = ({ extraArgs }: ControlPlaneOptions["apiServer"]): string =>
  String(extraArgs["etcd-prefix"] ?? DEFAULT_ETCD_PREFIX);

/** What comes before `kubeadm init`, which keeps the keys and the data that it finds. */
export function beforeInit(node: ClusterNode, { components }: ClusterSettings, survey: Survey): Script {
  return lines(
    sh`(cd ${RESTORE}; sha256sum --check --quiet ${CHECKSUMS})`,
    sh`mkdir -p ${PKI}; cp -r ${RESTORE}/pki/. ${PKI}; find ${PKI} -name '*.crt' -exec chmod 644 {} +`,
    pendingRestore(survey)?.hasEtcd && restoreData(node, prefixIn(components.apiServer), provenContents(survey)),
  );
}

/** An API server that finds no data makes a new `kube-system`, and looks healthy. */
export async function confirmData(api: KubeClient, node: string, { uid }: Partial<Contents> = {}): Promise<void> {
  const found = uid && (await api.read<KubeObject>("/api/v1/namespaces/kube-system"))?.metadata.uid;
  if (found === uid) return;
  throw new Failure(
    `${node}: its API server does not serve the backup's data`,
    `the UID of kube-system is ${found}, and that in the backup ${uid}`,
    "check whether apiServer.extraArgs or etcd.extraArgs point it at other data, and run airlock restore again",
  );
}

/** Deletes the restored objects that are out of date. */
export async function afterInit(api: Api, endpointChanged: boolean): Promise<void> {
  const drop = (what: string, ...args: string[]): Promise<string> =>
    api.run(`remove ${what}`, ["delete", ...args, "--ignore-not-found", "--wait=false"]);
  const others = `metadata.name!=${api.connection.name}`;
  await drop("the earlier control planes", "nodes", "--selector", CONTROL_PLANE_ROLE, "--field-selector", others);
  await drop("an earlier run's Lease", `lease/${GATE_LEASE}`);
  // It names the endpoint, and the cluster's services are applied again next.
  if (endpointChanged) await drop("kube-proxy's old config", "configmap/kube-proxy");
  await drop("pods that have seen later data", "pods", "--selector", "k8s-app in (kube-proxy, kube-dns)");
}
