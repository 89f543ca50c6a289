# The mirror in containers, and an image that this stack builds. The addresses are examples.
name: edge
kubernetesVersion: 1.37.3
ssh: { user: ops, privateKeyFile: ~/.ssh/id_ed25519 }
mirror:
  host: { address: 192.0.2.5 }
  container: { image: registry:3.0.0 }
controlPlanes:
  - { name: cp1, address: 192.0.2.11 }
workers:
  - { name: w1, address: 192.0.2.21 }
