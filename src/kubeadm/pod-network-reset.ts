import { familyOf, lines, rangesOf, type Script, sh } from "../base";
import { cniConfigs } from "../host/checks/pod-network";
import { readStamp } from "../host/stamp";
import type { Survey } from "../host/survey/survey";
import { CNI_FOLDER } from "../render/network";

const LINKS =
  "^(cni0|flannel[.-].*|kube-(bridge|dummy-if|ipvs0)|vxlan(-v6)?\\.calico|(wireguard|wg-v6)\\.cali|cali[0-9a-f]{11}|cilium_.*|lxc(_health|[0-9a-f]{12}))$";
const CNI_STATE = ["/run/flannel", "/run/calico", "/var/lib/calico", "/sys/fs/bpf/cilium"];

/**
 * kubeadm leaves what a pod network has set up, and its routes would keep the machine from joining again. `folder` gets
 * its configs. Those of podman, nerdctl and CRI-O are the host's own.
 */
export function clearPodNetwork(survey: Survey, folder: string): Script | false {
  const fixed = readStamp(survey, "member")?.fixed;
  if (fixed?.["network.cni"] !== "none") return false;
  const configs = cniConfigs.of(survey).filter((name) => !/podman|nerdctl|crio/.test(name));
  return lines(
    sh`for link in $(cd /sys/class/net && printf '%s\n' * | grep -E ${LINKS}); do ip link delete "$link" 2>/dev/null || true; done
ip address flush dev tunl0 2>/dev/null || true`,
    // What the kernel, DHCP or the host's network manager has set is the site's.
    rangesOf(String(fixed["network.podCidr"])).map((range) => {
      const ip = sh`ip ${`-${familyOf(range)}`} route`;
      return sh`${ip} show root ${range} | sed -nE '/proto (kernel|dhcp|ra|static)/d; s/^(blackhole |unreachable )?([0-9a-f][^ ]*).*/\1\2/p' | while read -r first second; do ${ip} delete "$first" \${second:+"$second"} || true; done`;
    }),
    configs.map(
      (name) =>
        sh`mkdir -p ${`${folder}/cni`}; [ ! -f ${`${CNI_FOLDER}/${name}`} ] || mv ${`${CNI_FOLDER}/${name}`} ${`${folder}/cni/`}`,
    ),
    sh`rm -rf --one-file-system ${CNI_STATE} 2>/dev/null || true`,
  );
}
