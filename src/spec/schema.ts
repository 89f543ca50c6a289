import { z } from "zod";
import { addonSchema } from "./addon-schema";
import {
  ARCHITECTURES,
  CEILINGS,
  CORE_ROLES,
  HOST_CHECKS,
  PACKAGES,
  RUNTIME_KINDS,
  SHARED_FORMAT,
  STATIC_PODS,
} from "./names";
import { TAG } from "./reference";
import * as v from "./values";

function optionalFor<K extends string, S extends z.ZodType>(
  keys: readonly K[],
  schema: S,
): Record<K, z.ZodOptional<S>> {
  return Object.fromEntries(keys.map((key) => [key, schema.optional()])) as Record<K, z.ZodOptional<S>>;
}

const loginFields = {
  /** By default as `configFile` says, or else `root`. Any other user needs sudo. */
  user: v.text.optional(),
  /** What to dial, where that is not the machine's `address`. */
  host: v.text.optional(),
  /** The SSH port. By default as `configFile` says, or else 22. */
  port: v.port.optional(),
  /** The key to log in with. */
  privateKeyFile: v.path.optional(),
  /** The key itself. Always stored as a secret. */
  privateKey: v.text.optional(),
  /** Of the key. */
  passphrase: v.text.optional(),
  /** To log in with, in place of a key. */
  password: v.text.optional(),
  /** The agent's socket or pipe. Default `SSH_AUTH_SOCK`, when no key is given. */
  agent: v.path.optional(),
  /** Default `~/.ssh/known_hosts`. */
  knownHostsFile: v.path.optional(),
  /** The host's public key or its `SHA256:` fingerprint. It takes the place of `knownHostsFile`. */
  hostKey: z
    .string()
    .trim()
    .regex(
      /^(SHA256:[\w+/]{43}=?|[\w@.-]+ AAAA[\w+/=]+( .*)?)$/,
      "must be a public key (ssh-ed25519 AAAA...) or a SHA256: fingerprint",
    )
    .optional(),
  /** Seconds that one attempt to log in may take. Default 10. */
  connectTimeout: v.seconds.min(1, "must be at least 1").optional(),
};

export const sshSchema = z.strictObject({
  ...loginFields,
  /** Default `password`. */
  sudoPassword: v.text.regex(/^[^\r\n]*$/, "must be one line").optional(),
  /** Default `~/.ssh/config`. `none` reads no file. */
  configFile: v.path.optional(),
  /** Adds the key of a host that is not known yet to `knownHostsFile`. A changed key is still refused. */
  trustOnFirstUse: z.boolean().optional(),
  /** The hosts to go through, the nearest first: `user@host:port`, or a table. `[]` goes directly. */
  jump: z
    .array(
      z.union([
        v.text.regex(/^[^\s,]+$/, "must be user@host:port"),
        z.strictObject({
          ...loginFields,
          /** Its name or address. */
          host: v.text,
        }),
      ]),
    )
    .max(8)
    .optional(),
  /** Seconds that `up` waits for a new machine to start answering. Default 60. */
  bootTimeout: v.seconds.optional(),
});

const sshHostSchema = z.strictObject({
  /** Its name or address. */
  address: v.text,
  /** How to log in to it. */
  ssh: sshSchema.optional(),
});

export const runtimeSchema = z.strictObject({
  /** Which runtime. */
  kind: z.enum(RUNTIME_KINDS).default("containerd"),
  /** `host` uses the one that the machine has, and keeps its other settings. */
  source: z.enum(["bundle", "host"]).default("bundle"),
  /** Default 2.2.10 for containerd, and the first release for the cluster's minor for CRI-O. Docker is a package of the host's. */
  version: v.version("2.2.10").optional(),
  /** With Docker: the release of cri-dockerd. */
  criDockerdVersion: v.version("0.4.0").default("0.4.0"),
  /** The release of runc. */
  runcVersion: v.version("1.4.1").default("1.4.1"),
  /** The release of the standard CNI plugins. */
  cniPluginsVersion: v.version("1.8.0").default("1.8.0"),
  /** Merged into containerd's `config.toml`, CRI-O's drop-in, or Docker's `daemon.json`. */
  settings: v.settings.default({}),
  /** For its pulls from other registries. The mirror is always exempt. */
  proxy: z
    .strictObject({
      /** The proxy's address. */
      url: v.proxyUrl,
      /** More names, addresses and ranges that are reached directly. */
      noProxy: z.array(v.text.regex(/^[\w.:/*-]+$/, "must be a name, an address or a range")).default([]),
    })
    .optional(),
});

const machineFields = {
  /** The machine's own IPv4 or IPv6 address. */
  address: v.address,
  /** Of its processor. */
  architecture: z.enum(ARCHITECTURES).default("amd64"),
  /** Overrides the shared `ssh` settings, key by key. */
  ssh: sshSchema.optional(),
};
const nodeFields = {
  /** The Node's name. The machine's hostname plays no part. */
  name: v.name,
  ...machineFields,
  /** For dual stack: its address in the other family. */
  secondAddress: v.address.optional(),
  /** The files of `carry.packages` that it gets, by name. `*` stands for any text. Default all. */
  packages: z.array(v.text).optional(),
  /** Takes the place of the shared `runtime`, whole. */
  runtime: runtimeSchema.optional(),
};
export const machineSchema = z.strictObject(nodeFields);

const taintSchema = z.strictObject({
  /** The taint's key. */
  key: v.labelKey,
  /** The taint's value. */
  value: v.labelValue.optional(),
  /** What it does to pods that do not tolerate it. */
  effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]),
});
export const markFields = {
  /** For the Node. Labels that others set are left alone. */
  labels: z.record(v.labelKey, v.labelValue).optional(),
  /** On a control plane the default is kubeadm's taint, and `[]` lets workloads run there. */
  taints: z.array(taintSchema).optional(),
};
export const memberSchema = z.strictObject({
  /** The name of one of the machines. */
  name: v.name,
  ...markFields,
});
const nodeSchema = z.strictObject({ ...nodeFields, ...markFields });

const loginSchema = z.strictObject({
  /** The login's name. */
  username: v.text.regex(/^[^:]*$/, "must not hold a colon"),
  /** Always stored as a secret. */
  password: v.text,
});

export const mirrorFields = {
  /** The machine on which Airlock runs the registry. Give this or `url`. */
  host: z.strictObject(machineFields).optional(),
  /** With `host`: runs the registry in containers of that machine's Docker, through `@pulumi/docker`. */
  container: z
    .strictObject({
      /** An image of Distribution, such as `registry:3.0.0`. Set `version` to match. */
      image: v.image,
      /** An OCI layout or archive, or a `docker save` archive, to take it from. */
      from: v.path.optional(),
    })
    .optional(),
  /** The Distribution release to install. */
  version: v.version("3.0.0").default("3.0.0"),
  /** The read-only port, which nodes use. */
  port: v.port.default(5000),
  /** The writable port, which the machine that runs Pulumi uses. */
  pushPort: v.port.default(5001),
  /** Whether it serves HTTPS, with a CA of its own. */
  tls: z.boolean().default(true),
  /** Lets anyone pull. Nodes then hold no credential. */
  anonymousPull: z.boolean().default(false),
  /** Raise it to give the mirror a new CA. */
  caGeneration: z.int().min(1).default(1),
  /** Raise it to give the mirror new logins. */
  loginGeneration: z.int().min(1).default(1),
  /** An existing registry, with an optional path: `https://harbor.example/platform`. */
  url: v.registryUrl.optional(),
  /** With `url`: the PEM file of its private CA. */
  caFile: v.path.optional(),
  /** With `url`: its private CA itself, in place of `caFile`. */
  ca: v.text.optional(),
  /** With `url`: where images are pushed, if that is another port or name. */
  pushUrl: v.registryUrl.optional(),
  /** Set by a mirror's `pullAccess` and `pushAccess` outputs. */
  sharedFormat: z.literal(SHARED_FORMAT, "comes from a later release of Airlock; update this one").optional(),
  /** With `url`: the login that nodes hold. `docker` takes it from Docker's credential file or helper. */
  pull: z.union([z.literal("docker"), loginSchema]).optional(),
  /** With `url`: the login that fills the mirror. It never reaches a node. Default Docker's, and then `pull`. */
  push: loginSchema.optional(),
  /** With `url`: another team fills it. Airlock checks it, and writes nothing. */
  readOnly: z.boolean().default(false),
  /** With `url`: the repository below it in which stacks note the tags that they need. Default `airlock/claims`. */
  claims: v.mirrorPath.optional(),
  /** An HTTP proxy between the machine that runs Pulumi and the mirror. */
  proxy: v.proxyUrl.optional(),
  /** An SSH host through which the machine that runs Pulumi reaches the mirror. It may be the mirror's own. */
  via: sshHostSchema.optional(),
};
export const mirrorSchema = z.strictObject(mirrorFields);

const placementFields = {
  /** Its path below the mirror's URL, with a tag if that differs. It wins over `rules`. */
  target: v.mirrorName.optional(),
  /** An OCI layout or archive, or a `docker save` archive, to take it from. */
  from: v.path.optional(),
};

const extraSchema = z.strictObject({
  /** Its name upstream. */
  image: v.image,
  ...placementFields,
  /** The nodes that get it, where images are put on nodes ahead of need. Default all. */
  nodes: z.enum(["workers", "controlPlanes"]).optional(),
});

const overrideSchema = z.strictObject({
  ...placementFields,
  /** Takes the place of `repository` for this image. Like that, it stops before the image's own name. */
  repository: v.repository.optional(),
  /** Takes the place of the tag that kubeadm would choose. */
  tag: z.string().regex(TAG, "must be up to 128 letters, digits, _ . and -").optional(),
});

export const imageFields = {
  /** Where the core images come from, as kubeadm's `imageRepository`. */
  repository: v.repository.default("registry.k8s.io"),
  /** For kubeadm and for add-ons. `Always` needs a mirror, and `Never` puts every image on the nodes first. */
  pullPolicy: z.enum(["Always", "IfNotPresent", "Never"]).default("IfNotPresent"),
  /** Extends `Always` to the pods that a site needs to boot. The cluster then cannot start without its mirror. */
  alwaysPullAtBoot: z.boolean().default(false),
  /** Other names for the core images, by role. */
  overrides: z.strictObject(optionalFor(CORE_ROLES, overrideSchema)).prefault({}),
  /** More images to carry: `busybox:1.37`. */
  extra: z.array(z.union([v.image, extraSchema])).default([]),
  /** Images that a Docker holds, such as those that this stack builds. They go straight to the mirror, with no lock. */
  fromDocker: z
    .array(
      z.strictObject({
        /** The name under which it joins the set. */
        image: v.image,
        /** Its id there: the `repoDigest` of a `docker.Image`, or the `imageId` of a `docker.RemoteImage`. */
        id: v.text.regex(/^\w[\w.:/@-]*$/, "must be an image's id or digest").optional(),
        /** The Docker host, reached over SSH. By default, the `docker` command of this machine is asked. */
        host: sshHostSchema.optional(),
      }),
    )
    .default([]),
  /** From the start of a source's full name to a path below the mirror's URL. The longest match wins. */
  rules: z.record(v.sourcePrefix, v.mirrorPath).default({}),
  /** Registries at the site that nodes pull from directly. */
  passThrough: z.array(v.registryHost).default([]),
  /** Deletes from the mirror what this stack pushed and no stack needs any more. */
  prune: z.boolean().default(false),
  /** Moves a tag that someone else has put in an existing mirror. */
  overwrite: z.boolean().default(false),
};
export const imagesSchema = z.strictObject(imageFields);

const patchSchema = z.strictObject({
  /** What it changes. */
  target: z.enum([...STATIC_PODS, "kubeletconfiguration", "corednsdeployment"]),
  /** How it is applied. */
  type: z.enum(["strategic", "merge", "json"]).default("strategic"),
  /** A table, or for `json` a list. */
  patch: z.union([v.settings, z.array(v.settings)], "must be the patch itself: a table, or a list for type json"),
});

const podFields = {
  /** Flags, without their dashes. */
  extraArgs: v.flags.default({}),
  /** Files and folders of the host to mount in its pod. */
  extraVolumes: z
    .array(
      z.strictObject({
        /** The volume's name in the pod. */
        name: v.name,
        /** Its place on the host. */
        hostPath: v.absolutePath,
        /** Its place in the pod. */
        mountPath: v.absolutePath,
        /** Whether the pod may only read it. */
        readOnly: z.boolean().default(true),
        /** What must be at `hostPath`. */
        pathType: z.enum(["Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"]).optional(),
      }),
    )
    .default([]),
};

const auditSchema = z.strictObject({
  /** The `rules` and other fields of an audit Policy. */
  policy: v.settings,
  /** How long old logs are kept. */
  maxDays: z.int().min(1).default(30),
  /** How many old logs are kept. */
  maxFiles: z.int().min(1).default(10),
  /** The size at which a new log starts. */
  maxMegabytes: z.int().min(1).default(100),
});

const encryptionKeySchema = z.strictObject({
  /** Stored with each Secret that it encrypts. */
  name: v.name,
  /** 32 random bytes in Base64. */
  secretKey: z.string().regex(/^[A-Za-z0-9+/]{43}=$/, "must be 32 random bytes in Base64: openssl rand -base64 32"),
});

export const controlPlaneFields = {
  /** Settings of the API server. */
  apiServer: z
    .strictObject({
      ...podFields,
      /** More names and addresses for its certificate. */
      certSANs: z.array(v.text.regex(/^(\*\.)?[\w.:-]+$/, "must be a name or an address")).default([]),
      /** Turns on the audit log. */
      audit: auditSchema.optional(),
      /** Encrypts Secrets at rest with the first. The others only decrypt. */
      encryptionKeys: z.array(encryptionKeySchema).default([]),
      /** The names of keys that no Secret is stored with any more, and that may leave `encryptionKeys`. */
      retiredKeys: z.array(v.name).default([]),
    })
    .prefault({}),
  /** Settings of the controller manager. */
  controllerManager: z.strictObject(podFields).prefault({}),
  /** Settings of the scheduler. */
  scheduler: z.strictObject(podFields).prefault({}),
  /** Settings of the etcd on the control planes. */
  etcd: z.strictObject(podFields).prefault({}),
};

export const certificatesSchema = z
  .strictObject({
    /** How long a new certificate lasts. Default 365 for the cluster's, and 3650 for the mirror's. */
    days: z.int().min(2).max(3650).optional(),
    /** `pulumi up` renews a certificate that has less time left. */
    renewWithinDays: z.int().min(1).default(30),
  })
  .prefault({});

const externalEtcdSchema = z.strictObject({
  /** The client URLs of its members. */
  endpoints: z.array(v.text.regex(/^https:\/\/[\w.:[\]-]+$/, "must be like https://10.20.0.31:2379")).min(1),
  /** Its CA. Like the two below, a PEM file on the machine that runs Pulumi, which Airlock puts on the control planes. */
  caFile: v.path,
  /** The API server's client certificate. */
  certFile: v.path,
  /** That certificate's key. */
  keyFile: v.path,
});

export const clusterFields = {
  ...controlPlaneFields,
  /** An etcd that someone else keeps, in place of one on the control planes. */
  externalEtcd: externalEtcdSchema.optional(),
  /** A free address on the control planes' network, which keepalived keeps on a healthy one. */
  virtualAddress: v.address.optional(),
  /** Tells this address from others that use VRRP on that network. By default it follows from the address. */
  virtualRouterId: z.int().min(1).max(255).optional(),
  /** How long certificates last, and when they are renewed. */
  certificates: certificatesSchema,
  /** How an upgrade goes. */
  upgrade: z
    .strictObject({
      /** Drains a node before its kubelet or its runtime changes version. */
      drain: z.boolean().default(true),
      /** Goes to etcd 3.6 from a release before 3.5.26. */
      allowEtcdJump: z.boolean().default(false),
    })
    .prefault({}),
  /** Seconds that the pods of one node get to leave it. */
  drainTimeout: v.seconds.min(1, "must be at least 1").default(300),
  /** The nodes that may be removed although they hold local volumes. */
  discardVolumesOn: z.array(v.name).default([]),
  /** The kubelet's flags, without their dashes. Prefer `kubelet`. */
  kubeletArgs: v.flags.default({}),
  /** Makes the login in the `poolAccess` output, with which other stacks join workers. */
  allowPools: z.boolean().default(false),
  /** Lets Kubernetes 1.35 and later run on cgroup v1. */
  allowCgroupV1: z.boolean().default(false),
  /** Where the API server is reached. Optional with one control plane or a `virtualAddress`. It cannot change later. */
  endpoint: v.endpoint.optional(),
  /** The ranges and the pod network. None can change later. */
  network: z
    .strictObject({
      /** The pods' range, or for dual stack two with a comma. */
      podCidr: v.range.default("10.244.0.0/16"),
      /** The Services' range, or for dual stack two with a comma. */
      serviceCidr: v.range.default("10.96.0.0/12"),
      /** `bridge` needs no image and suits one network segment. `none` leaves the pod network to you. */
      cni: z.enum(["bridge", "none"]).default("bridge"),
    })
    .prefault({}),
  /** Settings of CoreDNS. */
  dns: z
    .strictObject({
      /** Resolvers for names outside the cluster. With none, such names do not exist. */
      upstreams: z.array(v.address).default([]),
      /** A whole Corefile, in place of Airlock's. */
      corefile: v.text.optional(),
    })
    .prefault({}),
  /** KubeletConfiguration fields, for every node. */
  kubelet: v.settings.default({}),
  /** KubeProxyConfiguration fields. */
  kubeProxy: v.settings.default({}),
  /** kubeadm patches, applied in order. */
  patches: z.array(patchSchema).default([]),
  /** kubeadm's preflight checks to waive, by name. */
  ignorePreflightErrors: z.array(v.text.regex(/^(?!all$)/i, "name each check; they cannot all be waived")).default([]),
};

export const cargoFields = {
  /** The bundle: a folder, or a file that ends in `.tar`. It is opened only when bytes are missing. */
  bundle: v.path,
  /** The lock file that `airlock lock` or `airlock bundle create` wrote. */
  lock: v.path,
  /** With this key, the lock and the bundle must be signed. */
  publicKeyFile: v.path.optional(),
};

const toolSchema = z.strictObject({
  /** A full version. */
  version: v.version("3.277.0"),
  /** A `.tar.gz` in the shape of the official download, in its place. */
  from: v.path.optional(),
});

const operatorSchema = z.strictObject({
  /** The system of the machine that runs Pulumi. */
  os: z.enum(["linux", "darwin"]).default("linux"),
  /** Of its processor. */
  architecture: z.enum(ARCHITECTURES).default("amd64"),
  /** The release of Node to carry. */
  node: toolSchema,
  /** The release of the Pulumi CLI to carry. */
  pulumi: toolSchema,
  /** Resource plugins, such as `kubernetes`. */
  plugins: z
    .array(
      z.strictObject({
        /** The plugin's name. */
        name: v.name,
        ...toolSchema.shape,
      }),
    )
    .default([]),
  /** More of the project than its spec, its manifests, `node_modules` and the scripts at its top. */
  files: z.array(v.path).default([]),
});

const carrySchema = z.strictObject({
  /** Architectures beside those of today's nodes. */
  architectures: z.array(z.enum(ARCHITECTURES)).default([]),
  /** `false` makes a bundle of programs only, for a mirror that another team fills. */
  images: z.boolean().default(true),
  /** Files or URLs. */
  manifests: z.array(v.path).default([]),
  /** Packaged charts: files, URLs or `oci://` names. */
  charts: z.array(v.path).default([]),
  /** `.deb` and `.rpm` files or URLs. */
  packages: z.array(v.path).default([]),
  /** What the machine that runs Pulumi needs at the site. */
  operator: operatorSchema.optional(),
});

const acceptedSchema = z.strictObject({
  /** As preview prints it, before the colon. `*` stands for any text. */
  node: v.text.default("*"),
  /** As preview prints it, after the colon. `*` stands for any text. */
  subject: v.text,
  /** Accepts this value alone. */
  found: z.union([z.string(), z.number(), z.boolean()], "must be the value that preview prints").optional(),
  /** For those who read the spec later. */
  reason: v.text.optional(),
});

const driftSchema = z.strictObject({
  /** `false` keeps a preview from looking at any machine. */
  live: z.boolean().default(true),
  /** Repairs that disturb more are deferred, and changes that do are refused. */
  maxDisruption: z.enum(CEILINGS).default("drain"),
  /** Findings that are neither shown in preview nor repaired. */
  accept: z.array(acceptedSchema).default([]),
  /** The public key of a login that may run the survey and nothing else. */
  reviewerKey: z
    .string()
    .trim()
    .regex(/^[\w@.-]+ AAAA[\w+/=]+( .*)?$/, "must be one public key, such as ssh-ed25519 AAAA...")
    .optional(),
});

export const conductFields = {
  /** What is looked at, and what may be repaired. */
  drift: driftSchema.prefault({}),
  /** Airlock's own checks of hosts to waive, by name. */
  ignoreHostChecks: z.array(z.enum(HOST_CHECKS)).default([]),
  /** Makes a host that cannot be looked at an error in preview, not a warning. */
  strict: z.boolean().default(false),
  /** Takes over machines that another stack has stamped, or a cluster that plain kubeadm has built. */
  adopt: z.boolean().default(false),
  /** The addresses of machines that are gone for good, and may leave the spec without being reached. */
  forgetHosts: z.array(v.address).default([]),
};

/** How many workers may be down at once. */
export const maxUnavailableSchema = z.int().min(1, "must be at least 1").default(1);
export const kubernetesVersionSchema = v.version("1.34.3");

export const clusterSchema = z.strictObject({
  /** The cluster's name. It cannot change later. */
  name: v.name,
  /** A full version, such as `1.34.3`. Change it, and the bundle, to upgrade. */
  kubernetesVersion: kubernetesVersionSchema,
  /** Default `<name>.bundle`. */
  bundle: cargoFields.bundle.optional(),
  /** Default `<name>.lock.json`. */
  lock: cargoFields.lock.optional(),
  /** With this key, the lock and the bundle must be signed. */
  publicKeyFile: cargoFields.publicKeyFile,
  /** What else the bundle holds. */
  carry: carrySchema.prefault({}),
  /** How to log in to every machine. */
  ssh: sshSchema.optional(),
  /** With no mirror, images are loaded straight into each node. */
  mirror: mirrorSchema.optional(),
  /** The image policy. */
  images: imagesSchema.prefault({}),
  /** The container runtime of every node. */
  runtime: runtimeSchema.prefault({}),
  ...clusterFields,
  /** One, or three for a cluster that outlives the loss of one. */
  controlPlanes: z.array(nodeSchema).min(1, "needs at least one node"),
  /** The other nodes. One that leaves the list is drained, removed and reset. */
  workers: z.array(nodeSchema).default([]),
  /** How many workers may be down at once. */
  maxUnavailable: maxUnavailableSchema,
  /** What is deployed on the cluster. Their images join the image set. */
  addons: z.array(addonSchema).default([]),
  /** Lets a preview run with no lock, and look at no machine. `pulumi up` refuses a draft. */
  draft: z.boolean().default(false),
  /** Where `airlock bundle create` fetches from, in place of the official locations. */
  upstream: z
    .strictObject({
      /** By a registry's name, the URL to ask in its place. */
      registries: z.record(v.registryHost, v.registryUrl).default({}),
      /** OCI layouts and archives, and `docker save` archives. An image that one has by name comes from there. */
      archives: z.array(v.path).default([]),
      /** By program, a file or a URL. `{version}` and `{arch}` are filled in. */
      binaries: z.strictObject(optionalFor(PACKAGES, v.path)).prefault({}),
    })
    .prefault({}),
  ...conductFields,
});

export type ClusterInput = z.input<typeof clusterSchema>;
export type ClusterSpec = z.output<typeof clusterSchema>;
export type ClusterOptions = Pick<ClusterSpec, keyof typeof clusterFields>;
export type SshOptions = z.output<typeof sshSchema>;
export type Machine = z.output<typeof machineSchema>;
export type Member = z.output<typeof memberSchema>;
export type MirrorSpec = z.output<typeof mirrorSchema>;
export type ImagePolicy = z.output<typeof imagesSchema>;
export type RuntimeSpec = z.output<typeof runtimeSchema>;
export type Patch = z.output<typeof patchSchema>;
export type Taint = z.output<typeof taintSchema>;
export type Login = z.output<typeof loginSchema>;
export type PullPolicy = ImagePolicy["pullPolicy"];
export type Architecture = (typeof ARCHITECTURES)[number];
export type CoreRole = (typeof CORE_ROLES)[number];
export type PackageName = (typeof PACKAGES)[number];
export type OperatorSpec = z.output<typeof operatorSchema>;
export type DriftPolicy = z.output<typeof driftSchema>;
export type ControlPlaneOptions = Pick<ClusterSpec, keyof typeof controlPlaneFields>;
export type HostCheck = (typeof HOST_CHECKS)[number];
export type RuntimeKind = RuntimeSpec["kind"];
export type CertificateOptions = ClusterSpec["certificates"];
