# The cluster that Pulumi.yaml builds. Put your own machines here; docs/reference.md lists every key.
name: edge
kubernetesVersion: 1.37.3
bundle: ./edge.bundle.tar
ssh: { user: ops, privateKeyFile: ~/.ssh/id_ed25519 }
mirror:
  host: { address: 192.0.2.5 }
images:
  pullPolicy: IfNotPresent
  extra: [busybox:1.37]
controlPlanes:
  - { name: cp1, address: 192.0.2.11 }
workers:
  - { name: w1, address: 192.0.2.21 }
  - { name: w2, address: 192.0.2.22 }
