# A manifest, a chart, and resources of your own. The addresses are examples.
name: edge
kubernetesVersion: 1.37.3
ssh: { user: ops, privateKeyFile: ~/.ssh/id_ed25519 }
mirror:
  host: { address: 192.0.2.5 }
controlPlanes:
  - { name: cp1, address: 192.0.2.11 }
workers:
  - { name: w1, address: 192.0.2.21 }
addons:
  - { name: clock, manifest: ./clock.yaml }
  - name: shop
    chart: ./shop
    namespace: shop
    values: { greeting: Open }
