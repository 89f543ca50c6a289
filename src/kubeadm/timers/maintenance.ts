import { lines, type Script, sh } from "../../base";
import { ETCD_DATA, KUBELET_CERTIFICATE } from "../../files/places";
import { nodeUser } from "../../kube/signing-requests";
import { INIT_CONFIG } from "../../render/kubeadm";
import type { ControlPlane, TimerSettings } from "../../render/timers";
import { LONGEST_START_SECONDS } from "../../spec/names";
import { OWN_KUBELET_CERTIFICATE, renewalScript } from "../certs/renewal";
import { askEtcdAt } from "../etcd/etcdctl";
import { afterBoot, apiFunctions, turnFunctions, within } from "./job";

// The jobs that disturb a control plane, and so take their turns.

const DAY_SECONDS = 86_400;
/** This close to the end, a short loss of the API is better than a certificate that expires. */
const URGENT_DAYS = 7;
/** The control plane that had the last turn may still be settling. */
const SETTLE_SECONDS = 120;
const LEASE_UNREAD = "no API server confirms that it still holds the Lease";

/** Sets `$left` to the seconds until the first of kubeadm's certificates ends. A missing one, such as super-admin.conf, has none. */
const READ_TIME_LEFT = sh`time_left() {
  listed=$(kubeadm certs check-expiration --config ${INIT_CONFIG} -o 'jsonpath={range .certificates[*]}{.expirationDate}{"\n"}{end}')
  first=$(echo "$listed" | grep '^[0-9]' | sort | head -n 1)
  [ -n "$first" ] || fail "kubeadm lists no certificate"
  left=$(($(date -d "$first" +%s) - $(date +%s)))
}`;

/** A kubelet renews its own certificate, unless that has expired with the others. */
function reissueKubelet({ name }: ControlPlane): Script {
  return sh`issued=$(kubeadm kubeconfig user --config ${INIT_CONFIG} --org system:nodes --client-name ${nodeUser(name)})
for part in certificate key; do printf '%s\n' "$issued" | sed -n "s/^ *client-$part-data: //p" | base64 -d; done > ${OWN_KUBELET_CERTIFICATE}.new
sync ${OWN_KUBELET_CERTIFICATE}.new; mv ${OWN_KUBELET_CERTIFICATE}.new ${OWN_KUBELET_CERTIFICATE}; ln -sf ${OWN_KUBELET_CERTIFICATE} ${KUBELET_CERTIFICATE}`;
}

export function renewalJob(own: ControlPlane, settings: TimerSettings, days: number): Script {
  const [due, urgent] = [days * DAY_SECONDS, Math.min(URGENT_DAYS, days / 2) * DAY_SECONDS];
  const report = (words: string): Script => sh`echo ${words} "$((left / ${DAY_SECONDS})) days"`;
  const endUnlessDue = sh`time_left; [ "$left" -le ${due} ] || { ${report("nothing is due: the first certificate expires in")}; exit 0; }`;
  const unlessUrgent = (cause: Script): Script =>
    sh`[ "$left" -le ${urgent} ] || fail "nothing was renewed yet:" ${cause}`;
  return lines(
    READ_TIME_LEFT,
    endUnlessDue,
    apiFunctions(own.address, settings),
    turnFunctions("renew-certificates", own.name),
    sh`[ "$left" -le 0 ] || ${afterBoot(sh`all_ready > /dev/null`)}`,
    sh`if ! take_turn; then ${unlessUrgent(sh`"no API server answers"`)}
elif ! ${within(SETTLE_SECONDS, sh`all_ready > /dev/null`)}; then ${unlessUrgent(sh`"the API server of $(all_ready) is not ready"`)}; fi`,
    // A run of Pulumi may have renewed them meanwhile.
    endUnlessDue,
    sh`require_turn || ${unlessUrgent(sh`${LEASE_UNREAD}`)}`,
    sh`if [ "$left" -le 0 ]; then ${reissueKubelet(own)}; fi`,
    renewalScript(INIT_CONFIG),
    sh`time_left; [ "$left" -gt ${due} ] || fail "a certificate is still due after its renewal; a CA may be about to expire"
${within(LONGEST_START_SECONDS, sh`own_ready`)} || fail "the certificates were renewed, and the API server has not become ready since"`,
    report("renewed: the first certificate expires in"),
  );
}

export function defragmentJob(own: ControlPlane, settings: TimerSettings): Script {
  const etcd = (...args: string[]): Script => sh`(${askEtcdAt(own.address, ...args)})`;
  const size = sh`$(($(stat -c %s ${`${ETCD_DATA}/member/snap/db`}) / 1024))`;
  return lines(
    apiFunctions(own.address, settings),
    turnFunctions("defragment", own.name),
    afterBoot(sh`all_ready > /dev/null`),
    sh`take_turn || fail "no API server answers, so etcd was not defragmented"
${within(SETTLE_SECONDS, etcd("endpoint", "health", "--cluster"))} || fail "not every member of etcd is healthy, so this one was not defragmented"
require_turn || fail "etcd was not defragmented:" ${LEASE_UNREAD}
before=${size}
${etcd("--command-timeout", "600s", "defrag")}
${within(SETTLE_SECONDS, etcd("endpoint", "health"))} || fail "etcd is not healthy after its defragmentation"
echo "defragmented: the database had $before KiB, and has" ${sh`"${size}"`} KiB`,
  );
}
