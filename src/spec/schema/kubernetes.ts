import { z } from "zod";
import { CIS_CHECKS } from "../cis";
import { DRAIN_SECONDS, LONGEST_START_SECONDS, STATIC_PODS } from "../names";
import { accessFields } from "./access";
import { backupsSchema, scheduleSchema } from "./backups";
import { auditPolicySchema, kubeletSchema, kubeProxySchema } from "./kubernetes-fields";
import * as v from "./values";

export const patchSchema = z.strictObject({
  /** The static pod or the configuration that the patch changes. */
  target: z.enum([...STATIC_PODS, "kubeletconfiguration", "corednsdeployment"]),
  /** The kind of patch: a strategic merge patch, a JSON merge patch, or a JSON patch. */
  type: z.enum(["strategic", "merge", "json"]).default("strategic"),
  /** The patch itself: a map, or a list of operations if `type` is `json`. It cannot set an image or a pull policy. */
  patch: z.union([v.settings, z.array(v.settings)], "must be the patch itself: a map, or a list for type json"),
});

const podFields = {
  /** More command-line flags for this component. Write each name without its leading dashes. */
  extraArgs: v.flags.default({}),
  /** Files and folders of the host to mount in this component's static pod. */
  extraVolumes: z
    .array(
      z.strictObject({
        /** The name of the volume in the pod. */
        name: v.name,
        /** The absolute path of the file or folder on each control plane. */
        hostPath: v.absolutePath,
        /** The absolute path at which the pod sees it. */
        mountPath: v.absolutePath,
        /** Whether the volume is mounted read-only. */
        readOnly: z.boolean().default(true),
        /** What must exist at `hostPath`, as in the `type` of a Kubernetes `hostPath` volume. */
        pathType: z.enum(["Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"]).optional(),
      }),
    )
    .default([]),
};

const auditSchema = z.strictObject({
  /** The fields of a Kubernetes audit Policy, such as `rules`. Airlock adds `apiVersion` and `kind`. */
  policy: auditPolicySchema,
  /** How many days old audit logs are kept. */
  maxDays: z.int().min(1).default(30),
  /** How many old audit log files are kept. */
  maxFiles: z.int().min(1).default(10),
  /** The size in megabytes at which the audit log is rotated. */
  maxMegabytes: z.int().min(1).default(100),
});

const encryptionKeySchema = z.strictObject({
  /** The name of the key. It is stored with each Secret that the key encrypts. */
  name: v.name,
  /** The key: 32 random bytes in Base64, from `openssl rand -base64 32`. It is stored as a secret. */
  secretKey: z.string().regex(/^[A-Za-z0-9+/]{43}=$/, "must be 32 random bytes in Base64: openssl rand -base64 32"),
});

export const controlPlaneFields = {
  /** Settings of kube-apiserver: flags, volumes, certificate names, audit logging, encryption of Secrets and access control. */
  apiServer: z
    .strictObject({
      ...podFields,
      /** More DNS names and IP addresses for the API server's certificate. A change issues the certificate again. */
      certSANs: z.array(v.certificateName).default([]),
      /** Turns on audit logging, to `/var/log/kubernetes/audit/audit.log` on each control plane. */
      audit: auditSchema.optional(),
      /** Keys that encrypt Secrets at rest in etcd. The first key encrypts, and all of them decrypt. */
      encryptionKeys: z.array(encryptionKeySchema).default([]),
      /**
       * The names of keys that you have removed from `encryptionKeys`. List a key here once no Secret is encrypted with
       * it any more.
       */
      retiredKeys: z.array(v.name).default([]),
      ...accessFields,
    })
    .prefault({}),
  /** Flags and volumes for kube-controller-manager. */
  controllerManager: z.strictObject(podFields).prefault({}),
  /** Flags and volumes for kube-scheduler. */
  scheduler: z.strictObject(podFields).prefault({}),
  /** Flags, volumes and upkeep for the etcd that runs on the control planes. */
  etcd: z
    .strictObject({
      ...podFields,
      /** When a timer defragments each member, one at a time: `weekly`, or any other value that `backups.schedule` takes. */
      defragment: scheduleSchema.optional(),
    })
    .prefault({}),
};

export const certificatesSchema = z
  .strictObject({
    /**
     * How many days a new certificate is valid. Default 365 for the cluster's certificates, and 3650 for the mirror's.
     */
    days: z.int().min(2).max(3650).optional(),
    /** `pulumi up` renews a certificate that expires within this many days. */
    renewWithinDays: z.int().min(1).default(30),
    /**
     * Has a timer on each control plane renew its certificates, a week before `pulumi up` would. The control planes
     * restart one at a time.
     */
    autoRenew: z.boolean().optional(),
  })
  .prefault({});

const externalEtcdSchema = z.strictObject({
  /** The client URLs of the etcd members, such as `https://192.0.2.31:2379`. */
  endpoints: z.array(v.text.regex(/^https:\/\/[\w.:[\]-]+$/, "must be like https://10.20.0.31:2379")).min(1),
  /**
   * The PEM file with etcd's CA certificate, on the machine that runs Pulumi. Airlock copies it to the control planes.
   */
  caFile: v.path,
  /**
   * The PEM file with the API server's client certificate for etcd, on the machine that runs Pulumi. Airlock copies it
   * to the control planes.
   */
  certFile: v.path,
  /** The PEM file with the private key of `certFile`, with no passphrase. Airlock copies it to the control planes. */
  keyFile: v.path,
});

const PORTS =
  "must be a port or a range within 1-65535, the lower end first, with its protocol, like 8472/udp or 30000-32767/tcp";
const portsSchema = z.string(PORTS).refine((text) => {
  const [, first, last = first] = /^([1-9]\d*)(?:-([1-9]\d*))?\/(?:tcp|udp)$/.exec(text) ?? [];
  return Number(last) <= 65535 && (!text.includes("-") || Number(first) < Number(last));
}, PORTS);

const CHECK = 'must be the number of a check that the profile makes, in quotes, such as "1.3.7"';

export const clusterFields = {
  /** `cis` makes the cluster meet the automated checks of the CIS Kubernetes Benchmark. It can be set on a running cluster. */
  profile: z.literal("cis").optional(),
  /** The numbers of the checks that the profile should leave alone, in quotes, such as `"1.3.7"`. */
  profileExceptions: z.array(z.string(CHECK).refine((check) => CIS_CHECKS.includes(check), CHECK)).optional(),
  ...controlPlaneFields,
  /**
   * Uses an etcd cluster that you run yourself, instead of one on the control planes. A cluster cannot switch between
   * the two later.
   */
  externalEtcd: externalEtcdSchema.optional(),
  /**
   * A virtual IP address (VIP) for the API server, which keepalived keeps on a healthy control plane. It must be
   * unused, and on a network segment that all control planes share.
   */
  virtualAddress: v.address.optional(),
  /**
   * The VRRP router ID for `virtualAddress`, from 1 to 255. Set it if another VRRP group on the segment has the same
   * ID. Default: the last byte of an IPv4 address, or a hash of an IPv6 one.
   */
  virtualRouterId: z.int().min(1).max(255).optional(),
  /** How long certificates are valid, and when `pulumi up` renews them. */
  certificates: certificatesSchema,
  /** Has a timer on each control plane take verified backups of etcd and the cluster's keys. */
  backups: backupsSchema.optional(),
  /** Options for upgrades of Kubernetes and of the container runtime. */
  upgrade: z
    .strictObject({
      /** Whether a node is drained before its kubelet or its container runtime changes version. */
      drain: z.boolean().default(true),
      /**
       * Upgrades etcd straight to its next minor version. By default Airlock first runs the patch release that etcd's
       * upgrade guide asks for.
       */
      allowEtcdJump: z.boolean().default(false),
    })
    .prefault({}),
  /** How many seconds the drain of one node may take. After that the node is put back in service, and the run fails. */
  drainTimeout: v.timeLimit.default(DRAIN_SECONDS),
  /**
   * How many seconds a node and each of its static pods get to become healthy, from 60 to 1200. Changing it restarts
   * the static pods. Default 240.
   */
  startTimeout: z
    .int("must be a number of seconds")
    .min(60, "must be at least 60")
    .max(LONGEST_START_SECONDS, `must be at most ${LONGEST_START_SECONDS}`)
    .optional(),
  /**
   * The names of nodes that may be removed although they hold local PersistentVolumes. The cluster loses the data in
   * those volumes.
   */
  discardVolumesOn: z.array(v.name).default([]),
  /**
   * Command-line flags for every kubelet, without their leading dashes. Prefer `kubelet` where a setting has a field
   * there.
   */
  kubeletArgs: v.flags.default({}),
  /** Lets other Pulumi stacks add workers to this cluster. It creates the credentials in the `poolAccess` output. */
  allowPools: z.boolean().default(false),
  /**
   * Lets those stacks approve their kubelets' serving certificates, which `allowPools` needs if kubelets have signed ones.
   * Whoever has `poolAccess` can then get a server certificate for any name, the API server's included.
   */
  poolsApproveCertificates: z.boolean().optional(),
  /** Lets Kubernetes 1.35 and later run on hosts with cgroup v1. */
  allowCgroupV1: z.boolean().default(false),
  /**
   * The address of the API server, such as that of your load balancer: a DNS name or an IP address, with an optional
   * port. It is optional with one control plane or a `virtualAddress`. To change it later, use `airlock readdress`.
   */
  endpoint: v.endpoint.optional(),
  /** The pod and Service address ranges, and the pod network (CNI). None of them can change later. */
  network: z
    .strictObject({
      /** The address range for pods. For dual stack, give an IPv4 and an IPv6 range, separated by a comma. */
      podCidr: v.range.default("10.244.0.0/16"),
      /** The address range for Services. For dual stack, give an IPv4 and an IPv6 range, separated by a comma. */
      serviceCidr: v.range.default("10.96.0.0/12"),
      /**
       * The pod network. `bridge` is built in and needs no image, but all nodes must be on one network segment. With
       * `none` you install your own, for example under `addons`.
       */
      cni: z
        .enum(["bridge", "none"], "must be bridge or none; for another pod network, say none and list it under addons")
        .default("bridge"),
    })
    .prefault({}),
  /** How CoreDNS resolves names outside the cluster. */
  dns: z
    .strictObject({
      /**
       * The IP addresses of DNS servers for names outside the cluster. With none, CoreDNS answers that such names do
       * not exist.
       */
      upstreams: z.array(v.address).default([]),
      /** The text of a complete Corefile, which replaces Airlock's. It cannot be combined with `upstreams`. */
      corefile: v.text.optional(),
    })
    .prefault({}),
  /** Fields of the KubeletConfiguration of every node, such as `maxPods`. A node's own `kubelet` is merged over them. */
  kubelet: kubeletSchema.default({}),
  /** Fields of the KubeProxyConfiguration, such as `conntrack`. */
  kubeProxy: kubeProxySchema.default({}),
  /** Runs the cluster without kube-proxy, for a pod network that replaces it. It needs `network.cni: none`. */
  disableKubeProxy: z.boolean().optional(),
  /** Opens ports in the nodes' firewalld or ufw. By default Airlock leaves firewalls alone. */
  firewall: z
    .strictObject({
      /** Opens the ports that the cluster needs in firewalld or ufw, and checks them in each preview. */
      open: z.boolean().default(false),
      /** More ports to open on every node, such as `8472/udp` or `30000-32767/tcp`. It needs `open: true`. */
      ports: z.array(portsSchema).default([]),
    })
    .optional(),
  /** kubeadm patches for the static pods, the kubelet's configuration and CoreDNS. They are applied in order. */
  patches: z.array(patchSchema).default([]),
  /**
   * The names of kubeadm preflight checks to ignore, such as `NumCPU`. `all` is not accepted. For Airlock's own checks,
   * see `ignoreHostChecks`.
   */
  ignorePreflightErrors: z.array(v.text.regex(/^(?!all$)/i, 'name each check; "all" is not accepted')).default([]),
};
