import { type ClusterNode, CONTROL_PLANE_ROLE } from "../render/cluster-settings";
import { INIT_CONFIG } from "../render/kubeadm";
import { GATE_LEASE } from "../render/pool-login";
import { KUBELET } from "../render/runtime";
import { lines, type Script, sh } from "../render/shell";
import { hostPort } from "../spec/addresses";
import type { Api } from "./api";
import { type BackupManifest, CHECKSUMS, ETCD_SNAPSHOT } from "./backup";
import { IN_ETCD } from "./etcd";
import { manifestPath } from "./generated";
import { ETCD_DATA, KUBERNETES, PKI, RESTORE } from "./places";
import { endPods, pidsOf } from "./processes";

const ETCD_START_SECONDS = 120;
/** Far past any revision that a client can have seen, so that all of them list anew. */
const REVISION_BUMP = 1_000_000_000;

/**
 * The tool is in etcd's image, so an empty etcd runs for that long. No API server does, so no node sees an empty cluster.
 * A copy of etcd's own file is whole pages, with no hash at its end.
 */
function restoreData({ name, address }: ClusterNode): Script {
  const peer = `https://${hostPort(address, 2380)}`;
  const [file, folder] = [`${ETCD_DATA}/airlock-restore.db`, `${ETCD_DATA}/airlock-restored`];
  const member = ["--name", name, "--initial-cluster", `${name}=${peer}`, "--initial-advertise-peer-urls", peer];
  return lines(
    [["certs", "all"], ["kubeconfig", "kubelet"], ["etcd", "local"], ["kubelet-start"]].map(
      (phase) => sh`kubeadm init phase ${phase} --config ${INIT_CONFIG}`,
    ),
    sh`for _ in $(seq ${ETCD_START_SECONDS}); do [ -z "$(${pidsOf(["etcd"])})" ] || break; sleep 1; done`,
    IN_ETCD,
    sh`rm -rf ${folder}; (umask 077; cp ${`${RESTORE}/${ETCD_SNAPSHOT}`} ${file})
program=etcdutl; [ -e "/proc/$etcd/root/usr/local/bin/etcdutl" ] || program=etcdctl
set --; case $(in_etcd "$program" snapshot restore --help) in *--bump-revision*) set -- --bump-revision ${REVISION_BUMP} --mark-compacted ;; esac
[ $(($(stat -c %s ${file}) % 512)) -ne 0 ] || set -- "$@" --skip-hash-check
in_etcd "$program" snapshot restore ${file} --data-dir ${folder} ${member} "$@"
systemctl stop ${KUBELET}`,
    endPods(["etcd"]),
    sh`rm -rf ${file} ${ETCD_DATA}/member ${manifestPath("etcd")} ${KUBERNETES}/kubelet.conf
mv ${folder}/member ${ETCD_DATA}/; rmdir ${folder}; sync -f ${ETCD_DATA}`,
  );
}

/** What comes before `kubeadm init`, which keeps the keys and the data that it finds. */
export function beforeInit(node: ClusterNode, { hasEtcd }: BackupManifest): Script {
  return lines(
    sh`(cd ${RESTORE}; sha256sum --check --quiet ${CHECKSUMS})`,
    sh`mkdir -p ${PKI}; cp -r ${RESTORE}/pki/. ${PKI}; find ${PKI} -name '*.crt' -exec chmod 644 {} +`,
    hasEtcd && restoreData(node),
  );
}

/** Drops what the backup holds of a time that is gone. */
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
