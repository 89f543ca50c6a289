name: line
description: Workers and a workload in the cluster of another stack
runtime: nodejs
plugins:
  providers:
    - name: airlock
      path: ./node_modules/pulumi-airlock/bin
