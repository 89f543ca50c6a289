name: yaml
description: A cluster from a Pulumi YAML program
runtime: yaml
plugins:
  providers:
    - name: airlock
      path: ./node_modules/pulumi-airlock/bin
resources:
  edge:
    type: airlock:OfflineCluster
    properties:
      file: cluster.yaml
      maxUnavailable: 2
outputs:
  kubeconfig: ${edge.kubeconfig}
