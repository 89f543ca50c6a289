#!/bin/bash
# Usage: up.sh CRANE MIRROR CONTROL_PLANE WORKER WORKER -- SSH_OPTION...
# Bare hosts to three Ready nodes, as quickly as a script can. It runs in a folder that has a tree of files for each
# address, the images' layouts, and their names in `images`. It checks nothing, and its registry asks for no login.
set -euo pipefail
crane=$1 mirror=$2 first=$3 workers=("$4" "$5")
options=("${@:7}" -o ControlMaster=auto -o ControlPersist=60 -o "ControlPath=$(mktemp -d)/%h")

on() { ssh "${options[@]}" "$1" "sudo sh -ec '$2'"; }
install() { tar -ch -C "$1" . | on "$1" "tar -x --no-overwrite-dir -C /; systemctl daemon-reload; $2"; }
await() { for job in "$@"; do wait "$job"; done; }
kubectl="kubectl --kubeconfig /etc/kubernetes/admin.conf"

jobs=()
for node in "$first" "${workers[@]}"; do
  install "$node" "sysctl -q -p /etc/sysctl.d/99-zz-airlock.conf
    systemctl enable -q --now containerd kubelet airlock-network airlock-pod-routes" &
  jobs+=($!)
done
install "$mirror" "systemctl enable -q --now registry"
until curl -sf --cacert ca.crt "https://$mirror:5000/v2/" > /dev/null; do sleep 0.1; done
SSL_CERT_FILE=ca.crt xargs -P4 -L1 "$crane" push < images
await "${jobs[@]}"

# The workers pull while the control plane starts.
jobs=()
for node in "${workers[@]}"; do
  grep -oE '\S+/(pause|kube-proxy):\S+' images |
    on "$node" "xargs -P0 -n1 ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d > /dev/null" &
  jobs+=($!)
done
on "$first" "kubeadm init --config /etc/airlock/kubeadm/init.yaml"
on "$first" "cat /etc/kubernetes/admin.conf" > admin.conf
await "${jobs[@]}"

jobs=()
for node in "${workers[@]}"; do
  on "$node" "mkdir -p /run/airlock; cat > /run/airlock/discovery.conf
    kubeadm join --config /etc/airlock/kubeadm/join.yaml" < admin.conf &
  jobs+=($!)
done
await "${jobs[@]}"
# A join can end before its Node exists.
on "$first" "for _ in \$(seq 600); do [ \$($kubectl get nodes | grep -cw Ready) != 3 ] || exit 0; sleep 0.2; done; exit 1"
for host in "$mirror" "$first" "${workers[@]}"; do ssh "${options[@]}" -O exit "$host"; done
