name: site
description: A cluster that another stack uses
runtime: nodejs
plugins:
  providers:
    - name: airlock
      path: ./node_modules/pulumi-airlock/bin
