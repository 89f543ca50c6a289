# One machine that is the mirror, the control plane and the worker. The addresses are examples.
name: edge
kubernetesVersion: 1.37.3
ssh: { user: ops, privateKeyFile: ~/.ssh/id_ed25519 }
mirror:
  host: { address: 192.0.2.11 }
controlPlanes:
  - { name: cp1, address: 192.0.2.11, taints: [] }
