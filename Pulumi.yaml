name: airlock-cluster
description: The offline cluster that cluster.yaml describes
runtime:
  name: nodejs
  options:
    typescript: false
main: stack.js
plugins:
  providers:
    - name: airlock
      path: ./bin
