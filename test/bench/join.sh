#!/bin/bash
# Usage: join.sh ARCHIVE IMAGES POD_RANGE NEW CONTROL_PLANE WORKER... -- SSH_OPTION...
# A bare host to a Ready node, as quickly as a script can. The archive has the node's files. It checks nothing.
set -euo pipefail
archive=$1 images=$2 range=$3 new=$4 first=$5; shift 4
others=(); while [ "$1" != -- ]; do others+=("$1"); shift; done
options=("${@:2}" -o ControlMaster=auto -o ControlPersist=60 -o "ControlPath=$(mktemp -d)/%h")

on() { ssh "${options[@]}" "$1" "sudo sh -ec '$2'"; }
kubectl="kubectl --kubeconfig /etc/kubernetes/admin.conf"

jobs=()
for node in "${others[@]}"; do
  on "$node" "ip route replace $range via $new" &
  jobs+=($!)
done
on "$new" "tar -x -C /; systemctl daemon-reload; sysctl -q -p /etc/sysctl.d/99-zz-airlock.conf
  systemctl enable -q --now containerd kubelet airlock-network airlock-pod-routes
  echo $images | xargs -P0 -n1 ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d > /dev/null" < "$archive"
on "$first" "cat /etc/kubernetes/admin.conf" |
  on "$new" "mkdir -p /run/airlock; cat > /run/airlock/discovery.conf; kubeadm join --config /etc/airlock/kubeadm/join.yaml"
on "$first" "for _ in \$(seq 600); do ! $kubectl get nodes -o wide | grep -w $new | grep -qw Ready || exit 0; sleep 0.2; done; exit 1"
for job in "${jobs[@]}"; do wait "$job"; done
for host in "$new" "${others[@]}"; do ssh "${options[@]}" -O exit "$host"; done
