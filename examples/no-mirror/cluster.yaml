# Images loaded straight into each node. The addresses are examples.
name: edge
kubernetesVersion: 1.37.3
ssh: { user: ops, privateKeyFile: ~/.ssh/id_ed25519 }
images:
  pullPolicy: Never
  extra: [busybox:1.37]
controlPlanes:
  - { name: cp1, address: 192.0.2.11 }
workers:
  - { name: w1, address: 192.0.2.21 }
