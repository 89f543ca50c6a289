name: existing-registry
description: A registry that the site has already
runtime: nodejs
plugins:
  providers:
    - name: airlock
      path: ./node_modules/pulumi-airlock/bin
