# A registry that the site has already. The addresses are examples.
name: edge
kubernetesVersion: 1.37.3
ssh: { user: ops, privateKeyFile: ~/.ssh/id_ed25519 }
mirror:
  url: https://harbor.example/platform
  # pulumi config set --secret pullPassword
  pull: { username: robot-pull, password: !config pullPassword }
  push: { username: robot-push, password: !env HARBOR_PASSWORD }
controlPlanes:
  - { name: cp1, address: 192.0.2.11 }
workers:
  - { name: w1, address: 192.0.2.21 }
