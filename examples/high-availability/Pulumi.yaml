name: high-availability
description: Three control planes behind a virtual address
runtime: nodejs
plugins:
  providers:
    - name: airlock
      path: ./node_modules/pulumi-airlock/bin
