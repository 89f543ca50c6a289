name: addons
description: A manifest, a chart, and resources of your own
runtime: nodejs
plugins:
  providers:
    - name: airlock
      path: ./node_modules/pulumi-airlock/bin
