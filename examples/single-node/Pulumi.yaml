name: single-node
description: One machine that is the mirror, the control plane and the worker
runtime: nodejs
plugins:
  providers:
    - name: airlock
      path: ./node_modules/pulumi-airlock/bin
