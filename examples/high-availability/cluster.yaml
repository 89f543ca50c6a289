# Three control planes behind a virtual address. The addresses are examples.
name: edge
kubernetesVersion: 1.37.3
ssh: { user: ops, privateKeyFile: ~/.ssh/id_ed25519 }
mirror:
  host: { address: 192.0.2.5 }
virtualAddress: 192.0.2.10
# The control planes need keepalived. Install it there, or carry its packages:
# carry: { packages: [./debs/keepalived_2.2.7-1+b2_amd64.deb] }
controlPlanes:
  - { name: cp1, address: 192.0.2.11 }
  - { name: cp2, address: 192.0.2.12 }
  - { name: cp3, address: 192.0.2.13 }
workers:
  - { name: w1, address: 192.0.2.21 }
  - { name: w2, address: 192.0.2.22 }
