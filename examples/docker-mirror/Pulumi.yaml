name: docker-mirror
description: The mirror in containers, and an image that this stack builds
runtime: nodejs
plugins:
  providers:
    - name: airlock
      path: ./node_modules/pulumi-airlock/bin
