# A cluster that another stack uses. The addresses are examples.
name: edge
kubernetesVersion: 1.37.3
ssh: { user: ops, privateKeyFile: ~/.ssh/id_ed25519 }
mirror:
  host: { address: 192.0.2.5 }
images:
  extra: [busybox:1.37]
allowPools: true
controlPlanes:
  - { name: cp1, address: 192.0.2.11 }
workers:
  - { name: w1, address: 192.0.2.21 }
