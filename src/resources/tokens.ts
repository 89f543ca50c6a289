/** The tokens in stack state. They never change. */
export const TYPES = {
  hostChecks: "airlock:index:HostChecks",
  mirrorCredentials: "airlock:index:MirrorCredentials",
  mirrorHandover: "airlock:index:MirrorHandover",
  registry: "airlock:index:Registry",
  mirrorImages: "airlock:index:MirrorImages",
  imageCheck: "airlock:index:ImageCheck",
  nodeRuntime: "airlock:index:NodeRuntime",
  cluster: "airlock:index:Cluster",
  upgrade: "airlock:index:Upgrade",
  controlPlaneNode: "airlock:index:ControlPlaneNode",
  workerNode: "airlock:index:WorkerNode",
  clusterServices: "airlock:index:ClusterServices",
  secretEncryption: "airlock:index:SecretEncryption",
  workloads: "airlock:index:Workloads",
  podRanges: "airlock:index:PodRanges",
  podRoutes: "airlock:index:PodRoutes",
  poolLogin: "airlock:index:PoolLogin",
  guestPool: "airlock:index:GuestPool",
  addonRelease: "airlock:index:AddonRelease",
  addonObjects: "airlock:index:AddonObjects",
  registryImage: "airlock:index:RegistryImage",
  registryCheck: "airlock:index:RegistryCheck",
  builtImage: "airlock:index:BuiltImage",
} as const;

export const FUNCTIONS = {
  survey: "airlock:index:survey",
  order: "airlock:index:order",
  announce: "airlock:index:announce",
  summarize: "airlock:index:summarize",
} as const;
