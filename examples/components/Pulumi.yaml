name: airlock-components
description: An offline cluster, built from Airlock's separate components
runtime: nodejs
plugins:
  providers:
    - name: airlock
      path: ./node_modules/pulumi-airlock/bin
