import { z } from "zod";
import { DRAIN_SECONDS, LONGEST_START_SECONDS, STATIC_PODS } from "../names";
import * as v from "./values";

export const patchSchema = z.strictObject({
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

const PORTS =
  "must be a port or a range within 1-65535, the lower end first, with its protocol, like 8472/udp or 30000-32767/tcp";
const portsSchema = z.string(PORTS).refine((text) => {
  const [, first, last = first] = /^([1-9]\d*)(?:-([1-9]\d*))?\/(?:tcp|udp)$/.exec(text) ?? [];
  return Number(last) <= 65535 && (!text.includes("-") || Number(first) < Number(last));
}, PORTS);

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
      /** Goes straight to the next minor of etcd, without the patch release that etcd's upgrade guide asks for first. */
      allowEtcdJump: z.boolean().default(false),
    })
    .prefault({}),
  /** Seconds that the pods of one node get to leave it. */
  drainTimeout: v.timeLimit.default(DRAIN_SECONDS),
  /** Seconds that a node and each of its static pods get to become healthy. Default 240. A change restarts the static pods. */
  startTimeout: z
    .int("must be a number of seconds")
    .min(60, "must be at least 60")
    .max(LONGEST_START_SECONDS, `must be at most ${LONGEST_START_SECONDS}`)
    .optional(),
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
      cni: z
        .enum(["bridge", "none"], "must be bridge or none; for another pod network, say none and list it under addons")
        .default("bridge"),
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
  /** Leaves kube-proxy out, for a pod network that replaces it. */
  disableKubeProxy: z.boolean().optional(),
  /** The nodes' own firewalls. */
  firewall: z
    .strictObject({
      /** Opens what the cluster needs in firewalld or ufw, and reviews it. */
      open: z.boolean().default(false),
      /** More to open on every node, such as `8472/udp` or `30000-32767/tcp`. */
      ports: z.array(portsSchema).default([]),
    })
    .optional(),
  /** kubeadm patches, applied in order. */
  patches: z.array(patchSchema).default([]),
  /** kubeadm's preflight checks to waive, by name. */
  ignorePreflightErrors: z.array(v.text.regex(/^(?!all$)/i, "name each check; they cannot all be waived")).default([]),
};
