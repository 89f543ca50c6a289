# The examples of docs/reference.md, by type. Each starts at the top level of a cluster.yaml, or names the type
# whose example shows this one too.
OfflineCluster: |
  name: edge
  kubernetesVersion: 1.37.3
  ssh:
    user: ops
    privateKeyFile: ~/.ssh/id_ed25519
  mirror:
    host: { address: 192.0.2.5 }
  controlPlanes:
    - { name: cp1, address: 192.0.2.11 }
  workers:
    - { name: w1, address: 192.0.2.21 }
Carry: |
  carry:
    architectures: [arm64]
    packages: [./packages/keepalived.deb]
    charts: [./charts/shop-1.4.0.tgz]
Signatures: |
  signatures:
    carry: true
    except: [registry.k8s.io]
Publisher: |
  signatures:
    require:
      - images: [ghcr.io/acme]
        publicKeyFiles: [./acme.pub]
Operator: |
  carry:
    operator:
      os: linux
      architecture: amd64
      node: { version: 22.11.0 }
      pulumi: { version: 3.277.0 }
      files: [./src]
Tool: |
  carry:
    operator:
      node: { version: 22.11.0 }
      pulumi:
        version: 3.277.0
        from: ./downloads/pulumi-v3.277.0-linux-x64.tar.gz
Plugin: |
  carry:
    operator:
      node: { version: 22.11.0 }
      pulumi: { version: 3.277.0 }
      plugins:
        - { name: kubernetes, version: 4.25.0 }
Ssh: |
  ssh:
    user: ops
    privateKeyFile: ~/.ssh/id_ed25519
    sudoPassword: !env SUDO_PASSWORD
    jump: [ops@bastion.example]
JumpHost: |
  ssh:
    user: ops
    jump:
      - host: bastion.example
        port: 2222
        user: jump
        privateKeyFile: ~/.ssh/bastion
Os: |
  os:
    sysctls: { vm.max_map_count: 262144 }
    modules: [iscsi_tcp]
    trustedCaFiles: [./site-ca.pem]
    hostsEntries: { ntp.site: 192.0.2.2 }
    timeServers: [ntp.site]
DataDisks: |
  dataDisks: { etcd: /mnt/fast, runtime: /mnt/data, kubelet: /mnt/data }
OsFile: |
  os:
    files:
      - { path: /etc/issue.net, content: "Authorised use only\n" }
      - { path: /etc/rsyslog.d/site.conf, source: ./rsyslog.conf, mode: "0640", restarts: [rsyslog.service] }
Mirror: |
  mirror:
    url: https://harbor.example/platform
    caFile: ./harbor-ca.pem
    pull: docker
MirrorHost: |
  mirror:
    host:
      address: 192.0.2.5
      ssh: { user: admin }
MirrorReplica: Mirror
MirrorContainer: |
  mirror:
    host: { address: 192.0.2.5 }
    container:
      image: registry:3.0.0
Login: |
  mirror:
    url: https://harbor.example/platform
    pull:
      username: nodes
      password: !env PULL_PASSWORD
    push:
      username: airlock
      password: !env PUSH_PASSWORD
SshHost: |
  mirror:
    host: { address: 192.0.2.5 }
    via:
      address: bastion.example
      ssh: { user: jump }
Images: |
  images:
    pullPolicy: IfNotPresent
    extra: [busybox:1.37, nginx:1.27]
    rules:
      docker.io: hub
    passThrough: [registry.site.example]
ImagesOverrides: |
  images:
    overrides:
      etcd: { target: db/etcd }
      pause: { tag: "3.10" }
Override: |
  images:
    overrides:
      coredns:
        repository: registry.example/dns
        tag: v1.14.6
ExtraImage: |
  images:
    extra:
      - image: acme/app:1.2
        from: ./app.tar.gz
        target: web/app:stable
        nodes: workers
DockerImage: |
  images:
    fromDocker:
      # Your Pulumi program adds the id, from the resource that builds the image.
      - image: site.example/app:1
        host: { address: 192.0.2.6 }
Runtime: |
  runtime:
    kind: containerd
    version: 2.3.9
    cniPlugins: [macvlan]
    settings:
      debug: { level: warn }
RuntimeProxy: |
  runtime:
    proxy:
      url: http://proxy.example:3128
      noProxy: [registry.site.example, 198.51.100.0/24]
ApiServer: |
  apiServer:
    certSANs: [api.site.example]
    extraArgs:
      event-ttl: 2h
ExtraVolume: |
  apiServer:
    extraVolumes:
      - name: oidc
        hostPath: /etc/oidc
        mountPath: /etc/oidc
        pathType: Directory
Audit: |
  apiServer:
    audit:
      maxDays: 90
      policy:
        rules:
          - level: Metadata
EncryptionKey: |
  apiServer:
    encryptionKeys:
      - name: key1
        secretKey: !env SECRETS_KEY_1
Authentication: |
  apiServer:
    authentication:
      jwt:
        - issuer: { url: "https://login.site.example", audiences: [kubernetes], certificateAuthorityFile: ./site-ca.pem }
          claimValidationRules: [{ claim: hd, requiredValue: site.example }]
          claimMappings:
            username: { claim: email, prefix: "oidc:" }
            groups: { claim: groups, prefix: "oidc:" }
            uid: { claim: sub }
            extra: [{ key: site.example/shift, valueExpression: claims.shift }]
          userValidationRules: [{ expression: "!user.username.startsWith('system:')" }]
      anonymous: { enabled: true, conditions: [{ path: /livez }, { path: /readyz }] }
Jwt: Authentication
JwtIssuer: Authentication
ClaimRule: Authentication
ClaimMappings: Authentication
PrefixedClaim: Authentication
Claim: Authentication
ExtraClaim: Authentication
UserRule: Authentication
Anonymous: Authentication
AnonymousPath: Authentication
Authorization: |
  apiServer:
    authorization:
      authorizers:
        - type: Node
        - type: RBAC
        - type: Webhook
          name: policy
          webhook:
            timeout: 3s
            failurePolicy: NoOpinion
            subjectAccessReviewVersion: v1
            matchConditionSubjectAccessReviewVersion: v1
            connectionInfo: { type: KubeConfigFile, kubeConfigFile: /etc/airlock/kubeadm/api-server/files/policy.conf }
    files:
      - { name: policy.conf, content: !file ./policy.kubeconfig }
Authorizer: Authorization
ApiServerFile: Authorization
Admission: |
  apiServer:
    admission:
      enable: [DenyServiceExternalIPs]
      podSecurity:
        defaults: { enforce: baseline, warn: restricted }
        exemptions: { namespaces: [monitoring] }
PodSecurity: Admission
PodSecurityDefaults: Admission
PodSecurityExemptions: Admission
ControllerManager: |
  controllerManager:
    extraArgs:
      terminated-pod-gc-threshold: 500
Scheduler: |
  scheduler:
    extraArgs:
      profiling: false
Etcd: |
  etcd:
    extraArgs:
      quota-backend-bytes: "4294967296"
ExternalEtcd: |
  externalEtcd:
    endpoints:
      - https://192.0.2.31:2379
      - https://192.0.2.32:2379
      - https://192.0.2.33:2379
    caFile: ./etcd/ca.crt
    certFile: ./etcd/client.crt
    keyFile: ./etcd/client.key
Certificates: |
  certificates:
    days: 730
    renewWithinDays: 90
Backups: |
  backups:
    schedule: "02:30"
    keep: 14
BackupsCopyTo: |
  backups:
    copyTo: { address: 192.0.2.5 }
Upgrade: |
  upgrade:
    drain: false
Network: |
  network:
    podCidr: 10.200.0.0/16
    serviceCidr: 10.201.0.0/16
    cni: bridge
Dns: |
  dns:
    upstreams: [192.0.2.53]
Firewall: |
  firewall:
    open: true
    ports: [30000-32767/tcp]
Patch: |
  patches:
    - target: etcd
      patch:
        spec:
          containers:
            - name: etcd
              resources:
                requests: { memory: 512Mi }
Node: |
  workers:
    - name: w1
      address: 192.0.2.21
      ssh: { port: 2222 }
      labels:
        topology.kubernetes.io/zone: hall-a
Taint: |
  workers:
    - name: gpu1
      address: 192.0.2.22
      taints:
        - { key: dedicated, value: gpu, effect: NoSchedule }
AddonSource: |
  addons:
    - name: storage
      manifest: ./local-path.yaml
    - name: shop
      chart: ./shop-1.4.0.tgz
      namespace: shop
      values: { replicas: 2 }
      after: [storage]
ImagePointer: |
  addons:
    - name: monitoring
      manifest: ./monitoring.yaml
      imagesAt:
        - { kind: Prometheus, path: spec.image }
        - { arg: --prometheus-config-reloader }
Upstream: |
  upstream:
    registries:
      docker.io: https://cache.example/docker.io
    sites:
      dl.k8s.io: https://cache.example/k8s
    archives: [./vendor-images.tar]
UpstreamBinaries: |
  upstream:
    binaries:
      kubeadm: https://files.example/kubernetes/{version}/{arch}/kubeadm
      containerd: ./downloads/containerd-{version}-{arch}.tar.gz
Drift: |
  drift:
    maxDisruption: runtime-restart
AcceptedFinding: |
  drift:
    accept:
      - node: cp1
        subject: "*kube-apiserver.yaml *[--v]"
        found: 4
        reason: verbose logs while we investigate a fault
