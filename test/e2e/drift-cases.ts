/** A change made by hand: where, how, and the place that preview must name. */
export type DriftCase = [host: string, script: string, place: RegExp];

const kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system";
const tags = "/var/lib/airlock-registry/docker/registry/v2/repositories";

/** These leave the API server and the mirror answering, so that one preview sees them all. */
export const WHILE_SERVING: DriftCase[] = [
  ["mirror", `rm -r ${tags}/docker.io/library/busybox/_manifests/tags/*`, /^mirror: tag .*busybox/],
  [
    "mirror",
    `cd ${tags}/registry.k8s.io; cp -a kube-scheduler/_manifests/revisions/sha256/* kube-proxy/_manifests/revisions/sha256/
     cp kube-scheduler/_manifests/tags/*/current/link kube-proxy/_manifests/tags/*/current/link`,
    /^mirror: tag .*kube-proxy/,
  ],
  ["mirror", "sed -i 's/level: warn/level: debug/' /etc/airlock/registry/pull.yaml", /^mirror: .*pull.yaml log.level/],
  ["mirror", "chmod 644 /etc/airlock/registry/tls.key", /^mirror: .*tls.key mode/],
  ["mirror", "echo 'guest:x' >> /etc/airlock/registry/push.htpasswd", /^mirror: .*push.htpasswd content/],
  ["mirror", "systemctl stop airlock-registry-push", /^mirror: airlock-registry-push.service$/],
  ["w1", "echo x >> /usr/local/bin/kubectl", /^w1: \/usr\/local\/bin\/kubectl content/],
  [
    "w1",
    "f=/usr/local/bin/kubeadm; touch -r $f /tmp/t; printf x | dd of=$f bs=1 seek=4096 conv=notrunc; touch -r /tmp/t $f",
    /^w1: \/usr\/local\/bin\/kubeadm content/,
  ],
  ["w1", "rm /opt/cni/bin/portmap", /^w1: \/opt\/cni\/bin\/portmap$/],
  [
    "w1",
    "sed -i 's/Basic [^\"]*/Basic d3Jvbmc6d3Jvbmc=/' /etc/containerd/certs.d/docker.io/hosts.toml",
    /^w1: .*hosts.toml header.Authorization/,
  ],
  ["w1", "echo broken > /etc/containerd/airlock-mirror-ca.crt", /^w1: .*airlock-mirror-ca.crt content/],
  [
    "w1",
    "sed -i 's/Restart=always/Restart=no/' /etc/systemd/system/containerd.service",
    /^w1: .*containerd.service Service.Restart/,
  ],
  ["w1", "systemctl disable kubelet", /^w1: kubelet.service at boot/],
  ["w1", "echo 0 > /proc/sys/net/ipv4/ip_forward", /^w1: sysctl net.ipv4.ip_forward/],
  ["w1", "rm /etc/sysctl.d/99-zz-airlock.conf", /^w1: .*99-zz-airlock.conf$/],
  ["w1", "sed -i /overlay/d /etc/modules-load.d/airlock.conf", /^w1: .*airlock.conf overlay/],
  ["w1", "systemctl stop airlock-network; ip route del 10.96.0.0/12", /^w1: route to 10.96.0.0\/12/],
  ["w1", "ctr -n k8s.io images rm $(ctr -n k8s.io images ls -q | grep coredns:)", /^w1: image .*coredns/],
  ["w2", "head -c 999 /dev/urandom > /etc/containerd/config.toml", /^w2: \/etc\/containerd\/config.toml content/],
  [
    "w2",
    "sed -i 's/^imageGCHighThresholdPercent.*/imageGCHighThresholdPercent: 99/' /var/lib/kubelet/config.yaml",
    /^w2: .*config.yaml imageGCHigh/,
  ],
  ["w2", "rm /etc/kubernetes/kubelet.conf", /^w2: \/etc\/kubernetes\/kubelet.conf$/],
  [
    "w2",
    'sed -i \'s/"hairpinMode": true/"hairpinMode": false/\' /etc/cni/net.d/10-airlock.conflist',
    /^w2: .*conflist plugins\[0\].hairpinMode/,
  ],
  ["w2", "systemctl stop airlock-pod-routes; ip route del 10.244.1.0/24", /^w2: route to 10.244.1.0\/24/],
  ["w2", "sed -i /10.244.0.0/d /etc/airlock/network/pod-routes", /^w2: .*pod-routes 10.244.0.0/],
  [
    "w2",
    "systemctl stop airlock-network; iptables -t nat -D $(iptables -t nat -S POSTROUTING | grep 'comment airlock ' | cut -c4-)",
    /^w2: iptables rule POSTROUTING/,
  ],
  ["w2", "echo '{}' > /etc/airlock/kubeadm/patches/etcd.json", /^w2: .*patches\/etcd.json$/],
  ["w2", "rm /var/lib/airlock/stamps/member.json", /^w2: .*stamps\/member.json/],
  [
    "cp1",
    "sed -i 's/--leader-elect=true/--leader-elect=false/' /etc/kubernetes/manifests/kube-scheduler.yaml",
    /^cp1: .*kube-scheduler.yaml .*--leader-elect/,
  ],
  [
    "cp1",
    "sed -i 's/IfNotPresent/Always/' /etc/airlock/kubeadm/init.yaml",
    /^cp1: .*init.yaml InitConfiguration.nodeRegistration.imagePullPolicy/,
  ],
  ["cp1", `${kubectl} taint node cp1 node-role.kubernetes.io/control-plane-`, /^cp1: taint /],
  ["cp1", `${kubectl} set image ds/kube-proxy kube-proxy=nowhere.test/kube-proxy:1`, /DaemonSet\/kube-proxy image/],
  [
    "cp1",
    `${kubectl} get cm coredns -o yaml | sed 's/ttl 30/ttl 31/' | ${kubectl} replace -f -`,
    /ConfigMap\/coredns line/,
  ],
  [
    "cp1",
    `${kubectl} get cm kube-proxy -o yaml | sed 's/^    mode: .*/    mode: ipvs/' | ${kubectl} replace -f -`,
    /ConfigMap\/kube-proxy config.conf mode/,
  ],
  ["cp1", `${kubectl} scale deployment/coredns --replicas 0`, /Deployment\/coredns replicas/],
  ["cp1", `${kubectl} set selector service kube-dns k8s-app=other`, /Service\/kube-dns selector.k8s-app/],
];

/** These take the API server, the mirror or a whole node away. */
export const WHILE_DOWN: DriftCase[] = [
  [
    "cp1",
    `${kubectl} delete node w2; rm /etc/kubernetes/manifests/kube-apiserver.yaml`,
    /^cp1: .*kube-apiserver.yaml$/,
  ],
  ["cp1", "rm /etc/kubernetes/admin.conf", /^cp1: .*admin.conf/],
  ["mirror", "systemctl stop airlock-registry-pull", /^mirror: airlock-registry-pull.service$/],
  ["w1", "systemctl stop containerd", /^w1: containerd.service$/],
  ["w1", "sed -i 's|/pause:[0-9.]*|/pause:0.1|' /etc/containerd/config.toml", /^w1: .*sandbox/],
  ["w2", "systemctl stop kubelet", /^w2: kubelet.service$/],
];
