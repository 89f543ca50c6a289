import { type Script, sh } from "../../base";

// The iptables rules of Airlock, kube-proxy, the CNI plugins and the known pod networks, as apart from the host's own.

const CHAINS = "(KUBE-|CNI-|cali-|FLANNEL-|(OLD_)?CILIUM_)";
const PATTERN = [
  `^(:|-A )${CHAINS}`,
  `-[jg] ${CHAINS}`,
  "--comment airlock ",
  // kube-router and Calico put these straight into the built-in chains.
  '--match-set kube-router-|-[io] kube-bridge |--comment "(cali:|allow outbound node port traffic on node interface)',
].join("|");

/** Runs for each table that has some, with all of its rules in `$rules`. */
function inEachTable(work: Script): Script {
  return sh`for program in iptables ip6tables; do for table in nat filter mangle raw; do
  rules=$("$program-save" -t "$table" 2>/dev/null) && printf '%s\n' "$rules" | grep -Eq -e ${PATTERN} || continue
  ${work}
done; done`;
}

export const REMOVE_CLUSTER_RULES = inEachTable(
  sh`printf '%s\n' "$rules" | grep -Ev -e ${PATTERN} | "$program-restore" -w`,
);

/** For a command that may flush iptables. kube-proxy would take half a minute to notice, and a pod's host port would never come back. */
export function keepingClusterRules(command: Script): Script {
  const keep = sh`printf '%s\n' "$rules" | grep -E -e '^\*|^COMMIT' -e ${PATTERN} > "$kept/$program.$table"`;
  return sh`(put_back() { for program in iptables ip6tables; do for table in nat filter mangle raw; do
  [ ! -f "$kept/$program.$table" ] || "$program-save" -t "$table" | grep -Eq -e ${PATTERN} || "$program-restore" -w --noflush < "$kept/$program.$table"
done; done; rm -r "$kept"; }
kept=$(mktemp -d); ${inEachTable(keep)}
trap put_back EXIT; trap 'exit 1' HUP TERM PIPE
${command})`;
}
