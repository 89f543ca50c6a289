name: floor
runtime:
  name: nodejs
  options:
    typescript: false
plugins:
  providers:
    - name: floor
      path: .
