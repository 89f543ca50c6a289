/** A change made by hand: where, how, and the place that preview must name. */
export type DriftCase = [host: string, script: string, place: RegExp];

export interface Batch {
  name: string;
  cases: DriftCase[];
  /** The pods that the changes or their repairs may restart. */
  restarts?: RegExp;
  /** The units that the repairs restart. No other may be. */
  units: string[];
  /** But these may be, by chance. */
  maybe?: string[];
}

export const kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system";
const storage = "/var/lib/airlock-registry/docker/registry/v2";
const tags = `${storage}/repositories`;
const config = "/etc/containerd/config.toml";
const kubelet = "/var/lib/kubelet/config.yaml";
const manifests = "/etc/kubernetes/manifests";
const ctr = "ctr -n k8s.io images";
export const nameOf = (part: string) => `$(${ctr} ls -q | grep -m1 '${part}')`;
const editObject = (name: string, edit: string) =>
  `${kubectl} get ${name} -o yaml | sed '${edit}' | ${kubectl} replace -f -`;
/** The program keeps running with the edit, and the file shows nothing of it. */
const andBack = (file: string, edit: string, unit: string) =>
  `cp -p ${file} /tmp/was; sed -i '${edit}' ${file}; systemctl restart ${unit}; cp -p /tmp/was ${file}`;

const NO_RESTART: DriftCase[] = [
  ["mirror", `rm -r ${tags}/docker.io/library/busybox/_manifests/tags/*`, /^mirror: tag .*busybox/],
  [
    "mirror",
    `cd ${tags}/registry.k8s.io; cp -a kube-scheduler/_manifests/revisions/sha256/* kube-proxy/_manifests/revisions/sha256/
     cp kube-scheduler/_manifests/tags/*/current/link kube-proxy/_manifests/tags/*/current/link`,
    /^mirror: tag .*kube-proxy/,
  ],
  [
    "mirror",
    `b=$(ls ${tags}/registry.k8s.io/pause/_layers/sha256 | head -n 1); rm -r ${storage}/blobs/sha256/*/$b`,
    /^mirror: tag .*pause/,
  ],
  ["mirror", "sed -i 's/level: warn/level: debug/' /etc/airlock/registry/pull.yaml", /^mirror: .*pull.yaml log.level/],
  ["mirror", "sed -i '2s/^./A/' /etc/airlock/registry/tls.crt", /^mirror: .*tls.crt content/],
  ["mirror", "chmod 644 /etc/airlock/registry/tls.key", /^mirror: .*tls.key mode/],
  ["mirror", "echo 'guest:x' >> /etc/airlock/registry/push.htpasswd", /^mirror: .*push.htpasswd content/],
  ["w1", "echo x >> /usr/local/bin/kubectl", /^w1: \/usr\/local\/bin\/kubectl content/],
  [
    "w1",
    "f=/usr/local/bin/kubeadm; touch -r $f /tmp/t; printf x | dd of=$f bs=1 seek=4096 conv=notrunc; touch -r /tmp/t $f",
    /^w1: \/usr\/local\/bin\/kubeadm content/,
  ],
  ["w1", "cp /bin/true /tmp/kubelet; mv /tmp/kubelet /usr/local/bin/", /^w1: \/usr\/local\/bin\/kubelet content$/],
  ["w1", "rm /opt/cni/bin/portmap", /^w1: \/opt\/cni\/bin\/portmap$/],
  ["w1", "chown ops /usr/local/bin/runc", /^w1: .*runc owner/],
  [
    "w1",
    "sed -i 's/Basic [^\"]*/Basic d3Jvbmc6d3Jvbmc=/' /etc/containerd/certs.d/docker.io/hosts.toml",
    /^w1: .*hosts.toml header.Authorization/,
  ],
  [
    "w1",
    "sed -i 's|^server = .*|server = \"https://other.test\"|' /etc/containerd/certs.d/registry.k8s.io/hosts.toml",
    /^w1: .*hosts.toml server/,
  ],
  ["w1", "echo broken | tee /etc/containerd/certs.d/*/airlock.crt", /^w1: .*airlock.crt content/],
  ["w1", `sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' ${config}`, /^w1: .*SystemdCgroup$/],
  ["w1", `sed -i '1a disabled_plugins = ["cri"]' ${config}`, /^w1: .*config.toml disabled_plugins/],
  [
    "w1",
    "sed -i 's/Restart=always/Restart=no/' /etc/systemd/system/containerd.service",
    /^w1: .*containerd.service Service.Restart/,
  ],
  [
    "w1",
    "d=/etc/systemd/system/kubelet.service.d; mkdir -p $d; printf '[Service]\\nExecStart=\\nExecStart=/bin/true\\nNice=1\\n' > $d/site.conf",
    /^w1: .*kubelet.service.d\/site.conf Service.ExecStart/,
  ],
  ["w1", "systemctl disable kubelet", /^w1: kubelet.service at boot/],
  ["w1", "echo 0 > /proc/sys/net/ipv4/ip_forward", /^w1: sysctl net.ipv4.ip_forward/],
  ["w1", "rm /etc/sysctl.d/99-zz-airlock.conf", /^w1: .*99-zz-airlock.conf$/],
  [
    "w1",
    "printf 'net.ipv4.ip_forward=0\\nnet.ipv4.tcp_syncookies=1\\n' > /etc/sysctl.d/hardening.conf",
    /^w1: .*hardening.conf net.ipv4.ip_forward/,
  ],
  ["w1", "sed -i /overlay/d /etc/modules-load.d/airlock.conf", /^w1: .*airlock.conf overlay/],
  ["w1", "echo '/swapfile none swap sw 0 0' >> /etc/fstab", /^w1: swap \/swapfile at boot/],
  ["w1", "systemctl stop airlock-network; ip route del 10.96.0.0/12", /^w1: route to 10.96.0.0\/12/],
  ["w1", `${ctr} rm ${nameOf("coredns:")}`, /^w1: image .*coredns/],
  ["cp1", `${ctr} label ${nameOf("airlock.invalid/member")} io.cri-containerd.pinned=`, /^cp1: image .* pin$/],
  ["cp1", `${ctr} tag --force ${nameOf("kube-scheduler:")} ${nameOf("kube-proxy:")}`, /^cp1: image .*kube-proxy/],
  ["w2", `${ctr} tag --force ${nameOf("pause:")} ${nameOf("busybox:")}`, /^w2: image .*busybox/],
  ["w2", `head -c 999 /dev/urandom > ${config}`, /^w2: \/etc\/containerd\/config.toml content/],
  ["w2", "head -c 3000000 /dev/zero >> /etc/airlock/kubeadm/join.yaml", /^w2: .*join.yaml content/],
  [
    "w2",
    `sed -i 's/^imageGCHighThresholdPercent.*/imageGCHighThresholdPercent: 99/' ${kubelet}`,
    /^w2: .*config.yaml imageGCHigh/,
  ],
  ["w2", "sed -i 's/=\"/=\"--max-pods=7 /' /var/lib/kubelet/kubeadm-flags.env", /^w2: .*flags.env .*--max-pods/],
  [
    "w2",
    "sed -i '/hairpinMode/s/true/false/' /etc/cni/net.d/10-airlock.conflist",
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
  ["cp1", "sed -i 's/IfNotPresent/Always/' /etc/airlock/kubeadm/init.yaml", /^cp1: .*init.yaml .*imagePullPolicy/],
  ["cp1", `${kubectl} taint node cp1 node-role.kubernetes.io/control-plane-`, /^cp1: taint /],
  ["cp1", `${kubectl} label node w1 --overwrite line=weld`, /^w1: label line/],
  [
    "cp1",
    editObject("cm/kubeadm-config", "s/^    imageRepository: .*/    imageRepository: other.test/"),
    /kubeadm-config imageRepository/,
  ],
  ["cp1", `${kubectl} set selector service kube-dns k8s-app=other`, /Service\/kube-dns selector.k8s-app/],
];

const RUNNING: DriftCase[] = [
  [
    "mirror",
    andBack("/etc/airlock/registry/pull.yaml", "s/level: warn/level: debug/", "airlock-registry-pull"),
    /^mirror: .*log.level, as running/,
  ],
  ["mirror", "systemctl stop airlock-registry-push", /^mirror: airlock-registry-push.service$/],
  ["w1", andBack(config, "s|/pause:[0-9.]*|/pause:0.1|", "containerd"), /^w1: .*sandbox.*, as running/],
  ["w1", andBack(kubelet, "$a maxPods: 77", "kubelet"), /^w1: .*maxPods, as running/],
  [
    "w2",
    `mkdir -p /etc/containerd/conf.d; sed -i '1a imports = ["/etc/containerd/conf.d/*.toml"]' ${config}
     printf 'version = 2\\n[plugins."io.containerd.grpc.v1.cri"]\\nmax_concurrent_downloads = 9\\n' > /etc/containerd/conf.d/site.toml
     systemctl restart containerd`,
    /^w2: .*conf.d\/site.toml .*sandbox/,
  ],
  [
    "w2",
    "f=/usr/local/bin/kubelet; cp $f /tmp/was; mv $f /tmp/new; cp /tmp/was $f; echo >> $f; systemctl restart kubelet; sleep 1; mv /tmp/was $f",
    /^w2: \/usr\/local\/bin\/kubelet content, as running/,
  ],
];

const CLUSTER: DriftCase[] = [
  [
    "cp1",
    `sed -i 's/--leader-elect=true/--leader-elect=false/' ${manifests}/kube-scheduler.yaml`,
    /^cp1: .*kube-scheduler.yaml .*--leader-elect/,
  ],
  [
    "cp1",
    `sed -i 's/IfNotPresent/Never/' ${manifests}/kube-scheduler.yaml`,
    /^cp1: .*kube-scheduler.yaml .*imagePullPolicy/,
  ],
  [
    "cp1",
    `sed -i 's/kube-scheduler:v.*/kube-scheduler:v0/' ${manifests}/kube-scheduler.yaml`,
    /^cp1: .*kube-scheduler.yaml .*\.image$/,
  ],
  ["cp1", `cp ${manifests}/kube-scheduler.yaml ${manifests}/old.bak`, /^cp1: .*old.bak/],
  ["cp1", `${kubectl} set image ds/kube-proxy kube-proxy=nowhere.test/kube-proxy:1`, /DaemonSet\/kube-proxy image/],
  [
    "cp1",
    editObject("ds/kube-proxy", "s/imagePullPolicy: .*/imagePullPolicy: Always/"),
    /DaemonSet\/kube-proxy imagePullPolicy/,
  ],
  [
    "cp1",
    `${kubectl} patch ds/kube-proxy -p 'spec: {template: {spec: {containers: [{name: kube-proxy, args: [--v=4], resources: {limits: {memory: 1Gi}}}]}}}'`,
    /DaemonSet\/kube-proxy args/,
  ],
  ["cp1", editObject("cm/kube-proxy", "s/^    mode: .*/    mode: ipvs/"), /ConfigMap\/kube-proxy config.conf mode/],
  ["cp1", editObject("cm/coredns", "s/ttl 30/ttl 31/"), /ConfigMap\/coredns Corefile/],
  ["cp1", `${kubectl} delete deployment/coredns`, /Deployment\/coredns$/],
];

const DOWN: DriftCase[] = [
  ["cp1", `${kubectl} delete node w2; rm ${manifests}/kube-apiserver.yaml`, /^cp1: .*kube-apiserver.yaml$/],
  ["cp1", "rm /etc/kubernetes/admin.conf", /^cp1: .*admin.conf/],
  ["mirror", "systemctl stop airlock-registry-pull", /^mirror: airlock-registry-pull.service$/],
  ["w1", "systemctl stop containerd", /^w1: containerd.service$/],
  ["w2", "systemctl stop kubelet", /^w2: kubelet.service$/],
  ["w2", "rm /etc/kubernetes/kubelet.conf", /^w2: \/etc\/kubernetes\/kubelet.conf$/],
];

/** Within a batch, one preview can see every change. */
export const BATCHES: Batch[] = [
  { name: "that no program has read", cases: NO_RESTART, units: [] },
  {
    name: "that programs are running with",
    cases: RUNNING,
    units: [
      "mirror airlock-registry-pull",
      "mirror airlock-registry-push",
      "w1 containerd",
      "w1 kubelet",
      "w2 containerd",
      "w2 kubelet",
    ],
  },
  {
    name: "to the control plane and the cluster's services",
    cases: CLUSTER,
    restarts: /kube-scheduler|kube-proxy|coredns/,
    units: ["cp1 kubelet"],
  },
  {
    name: "that take the API server, the mirror and nodes down",
    cases: DOWN,
    // Without the API server, the scheduler and the controller manager lose their leases. A deleted Node loses its pods.
    restarts: /kube-(apiserver|scheduler|controller)|@w2/,
    units: ["mirror airlock-registry-pull", "w1 containerd", "w2 kubelet"],
    // If one of those pods has exited by then, a restart of the kubelet ends its back-off.
    maybe: ["cp1 kubelet"],
  },
];
