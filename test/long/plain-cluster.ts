import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { IMAGE_NAME } from "../../src/oci/layout";
import { must } from "../lab/command";
import type { Lab, Spec } from "../lab/lab";
import { kubernetesPath } from "../lab/programs";
import { debianPrograms } from "../lab/sources/debian";
import { eventually } from "../lab/wait";
import { on } from "../support/stack";

// A cluster as kubeadm's manual has it made, with programs and units where the distribution's packages put them.

const kubeletDropIn = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;
const unit = (service: string) => `[Service]\n${service}\nRestart=always\n[Install]\nWantedBy=multi-user.target\n`;

async function prepare(lab: Lab, spec: Spec, host: string, index: number) {
  const put = (path: string, input: string | Buffer) => lab.ssh(host, `install -D /dev/stdin ${path}`, { input });
  const debian = await debianPrograms();
  const fromDebian = ["bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr", "sbin/runc"];
  for (const path of fromDebian) await put(`/usr/${path}`, readFileSync(join(debian, "usr", path)));
  for (const name of ["bridge", "host-local", "loopback"])
    await put(`/opt/cni/bin/${name}`, readFileSync(join(debian, "usr/lib/cni", name)));
  for (const name of ["kubeadm", "kubelet", "kubectl"])
    await put(`/usr/bin/${name}`, readFileSync(await kubernetesPath(name, spec.kubernetesVersion)));
  const cri = 'plugins."io.containerd.grpc.v1.cri"';
  const ipam = { type: "host-local", subnet: `10.244.${index}.0/24` };
  const files = {
    "/usr/lib/systemd/system/containerd.service": unit(
      "Type=notify\nExecStart=/usr/bin/containerd\nKillMode=process\nDelegate=yes",
    ),
    "/usr/lib/systemd/system/kubelet.service": unit("ExecStart=/usr/bin/kubelet\nRestartSec=2"),
    "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": kubeletDropIn,
    "/etc/containerd/config.toml": `version = 2\n[${cri}]\nrestrict_oom_score_adj = true\nsandbox_image = "registry.k8s.io/pause:3.10.1"
[${cri}.containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\n[${cri}.containerd.runtimes.runc.options]\nSystemdCgroup = true\n`,
    "/etc/cni/net.d/10-own.conf": JSON.stringify({
      cniVersion: "1.0.0",
      name: "own",
      type: "bridge",
      isDefaultGateway: true,
      hairpinMode: true,
      ipam,
    }),
    "/tmp/images.tar": readFileSync(join(lab.folder, "images.tar")),
  };
  for (const [path, text] of Object.entries(files)) await put(path, text);
  await on(
    lab,
    host,
    `find /usr/lib/systemd/system /etc/containerd -newer /usr/bin/ctr -type f -exec chmod 644 {} +
     sysctl net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1; systemctl enable --now containerd; systemctl enable kubelet
     ip route add 10.96.0.0/12 dev eth0; ip route add 10.244.${1 - index}.0/24 via ${lab.address(index ? "cp1" : "w1")}
     ctr -n k8s.io images import /tmp/images.tar`,
  );
}

/** On cp1 and w1, with the images of the lab's bundle. The operator side gets its admin.conf. */
export async function buildPlainCluster(lab: Lab, spec: Spec) {
  const { manifests, ...index } = JSON.parse(readFileSync(join(lab.folder, spec.bundle, "index.json"), "utf8"));
  const images = manifests.filter(({ annotations }) => annotations?.[IMAGE_NAME]);
  writeFileSync(join(lab.folder, "index.json"), JSON.stringify({ ...index, manifests: images }));
  await must(["tar", "-cf", "images.tar", "index.json", "-C", spec.bundle, "oci-layout", "blobs"], { cwd: lab.folder });
  await Promise.all(["cp1", "w1"].map((host, index) => prepare(lab, spec, host, index)));
  const apiVersion = "kubeadm.k8s.io/v1beta4";
  const node = (name: string) => ({ name, kubeletExtraArgs: [{ name: "node-ip", value: lab.address(name) }] });
  const { coredns } = spec.images.overrides ?? {};
  const config = [
    {
      apiVersion,
      kind: "InitConfiguration",
      localAPIEndpoint: { advertiseAddress: lab.address("cp1") },
      nodeRegistration: node("cp1"),
    },
    {
      ...{ apiVersion, kind: "ClusterConfiguration", kubernetesVersion: spec.kubernetesVersion },
      dns: { imageTag: coredns?.tag },
      networking: { podSubnet: "10.244.0.0/16" },
      apiServer: { certSANs: ["api.plain.test"], extraArgs: [{ name: "event-ttl", value: "3h" }] },
    },
    { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration", ...spec.kubelet, maxPods: 77 },
    { apiVersion: "kubeproxy.config.k8s.io/v1alpha1", kind: "KubeProxyConfiguration", ...spec.kubeProxy },
  ];
  await lab.ssh("cp1", "cat > init.yaml", { input: config.map((each) => stringify(each)).join("---\n") });
  await on(lab, "cp1", "kubeadm init --config init.yaml");
  const command = await on(lab, "cp1", "kubeadm token create --print-join-command");
  await eventually("the join", 60, () => on(lab, "w1", `${command} --node-name w1`));
  writeFileSync(join(lab.folder, "kubeconfig"), await on(lab, "cp1", "cat /etc/kubernetes/admin.conf"));
}
