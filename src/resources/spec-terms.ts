import { X509Certificate } from "node:crypto";
import { posix } from "node:path";
import { mapValues, omit, sha256, type Tree } from "../base";
import type { MirrorImage } from "../bundle/mirror-survey";
import type { Binary } from "../files/managed";
import type { ClusterSettings } from "../render/cluster-settings";
import { schedulesOf } from "../render/timers";
import { MASKED } from "../review/changes";
import type { OsSettings } from "../spec/file/os";
import type { ObjectsInputs } from "./addon/inputs";
import type { ClusterInputs } from "./cluster/inputs";
import type { EncryptionInputs } from "./cluster/secret-encryption";
import type { ServiceInputs } from "./cluster/services";
import type { TimerInputs } from "./cluster/timers";
import type { HostCheckInputs } from "./host-checks";
import type { MemberInputs } from "./member/inputs";
import type { BuiltImageInputs } from "./mirror/built-image";
import type { CredentialInputs } from "./mirror/credentials";
import type { ImageCheckInputs } from "./mirror/image-check";
import type { MirrorImageInputs } from "./mirror/images";
import type { RegistryInputs } from "./mirror/registry";
import type { RegistryImageInputs } from "./mirror/registry-image";
import type { RuntimeInputs } from "./runtime/inputs";
import { TYPES } from "./tokens";

// A resource's inputs are derived from the spec. These tables lead back, so that a preview can speak in the spec's terms.

type Read<I, T> = Record<string, (inputs: I) => T>;

export interface Terms<I> {
  /** By the key in the spec, or in the lock. Each is read by itself, since a preview may know only some. */
  settings?: Read<I, unknown>;
  /** By what they are called, things that have a name and a digest. */
  contents?: Read<I, Record<string, string>>;
  /** The inputs that only follow from what these tables, or those of another resource, tell. */
  derived?: string[];
  /** What other resources stand for. A preview never calls Delete, so this is how it learns that one of them goes. */
  parts?: (inputs: I) => string[] | undefined;
  /** By the label of its row, what a new resource brings. */
  brings?: Read<I, string | undefined>;
}

const digestsByName = <T extends { digest: string }>(all: T[], nameOf: (each: T) => string): Record<string, string> =>
  Object.fromEntries(all.map((each) => [nameOf(each), each.digest]));
const binaries = (programs: Binary[]): Record<string, string> =>
  digestsByName(programs, ({ path }) => posix.basename(path));
const imagesIn = (images: MirrorImage[]): MirrorImage[] => images.filter(({ attachment }) => !attachment);

const IMAGES: Terms<ImageCheckInputs & Partial<Pick<MirrorImageInputs, "prune" | "claims">>> = {
  settings: { "images.prune": ({ prune }) => prune, "mirror.claims": ({ claims }) => claims },
  derived: ["name", "replica"],
  contents: {
    image: ({ images }) => digestsByName(imagesIn(images), ({ source }) => source),
    "signature or attestation of": ({ images }) =>
      digestsByName(
        images.filter(({ attachment }) => attachment),
        ({ target }) => target,
      ),
  },
  brings: { images: ({ images }) => String(imagesIn(images).length) },
};

/** What only some may read on the machine does not belong in a preview. */
function osOf({ os }: { os?: OsSettings }): Tree {
  const files = mapValues(os?.files ?? {}, ({ content, base64, ...file }) => {
    const isPublic = content !== undefined && !file.secret && Number.parseInt(file.mode, 8) & 0o004;
    return { ...file, content: isPublic ? content : MASKED + (content ?? base64) };
  });
  const { sysctls = {}, hostsEntries = {}, modules = [], timeServers } = os ?? {};
  return { files, sysctls, hostsEntries, modules, timeServers };
}

const trustedCas = ({ os }: { os?: OsSettings }): Record<string, string> =>
  Object.fromEntries((os?.trustedCas ?? []).map((pem) => [nameOf(new X509Certificate(pem)), sha256(pem)]));

/** A CA's successor often has the same subject. */
const nameOf = ({ subject = "", fingerprint256 }: X509Certificate): string =>
  `${subject.replaceAll("\n", ", ")} (${fingerprint256.slice(0, 11)})`;

const RUNTIME: Terms<RuntimeInputs> = {
  settings: {
    "runtime.kind": ({ kind }) => kind,
    "runtime.version": ({ version }) => version,
    "runtime.source": ({ adopted }) => adopted && "host",
    "runtime.settings": ({ settings }) => settings,
    "runtime.proxy": ({ proxy }) => proxy,
    architecture: ({ node }) => node.architecture,
    "the pause image": ({ sandboxImage }) => sandboxImage,
    "mirror.url": ({ mirror }) => mirror?.url,
    "the mirror's further machines": ({ mirror }) => mirror?.fallbacks ?? [],
    "mirror.ca": ({ mirror }) => mirror?.ca,
    "mirror.pull": ({ mirror }) => mirror?.pull,
    "the mirror's folders": ({ mirror }) => mirror?.redirect ?? {},
    "drift.reviewerKey": ({ reviewerKey }) => reviewerKey,
    dataDisks: ({ dataDisks }) => dataDisks ?? {},
    os: osOf,
  },
  contents: {
    binary: ({ programs, crictl }) => binaries([...programs, ...(crictl ? [crictl] : [])]),
    package: ({ packages }) => digestsByName(packages, ({ name }) => name),
    "trusted CA": trustedCas,
  },
  derived: ["images", "pinned", "guessed", "node"],
  brings: { runtime: ({ kind, version, adopted }) => (adopted ? `the host's own ${kind}` : `${kind} ${version}`) },
};

/** A worker has none of these. */
const own = ({ settings }: MemberInputs): Partial<ClusterSettings> => settings;

const MEMBER: Terms<MemberInputs> = {
  settings: {
    kubernetesVersion: ({ settings }) => settings.kubernetesVersion,
    address: ({ node }) => node.address,
    secondAddress: ({ node }) => node.secondAddress,
    role: ({ node }) => node.role,
    labels: ({ node }) => node.labels,
    taints: ({ node }) => node.taints.map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`),
    network: ({ settings }) => settings.network,
    kubelet: ({ settings }) => settings.kubelet,
    kubeletArgs: ({ settings }) => settings.kubeletArgs,
    patches: ({ settings }) => settings.patches,
    ignorePreflightErrors: ({ settings }) => settings.ignorePreflightErrors,
    startTimeout: ({ settings }) => settings.startTimeout,
    "firewall.open": ({ settings }) => settings.firewallPorts !== undefined,
    "firewall.ports": ({ settings }) => settings.firewallPorts ?? [],
    profile: ({ settings }) => settings.cisExceptions && "cis",
    profileExceptions: ({ settings }) => settings.cisExceptions ?? [],
    "images.repository": ({ settings }) => settings.imageRepository,
    "images.pullPolicy, for kubeadm": ({ settings }) => settings.kubeadmPullPolicy,
    "images.pullPolicy, for the system's pods": (inputs) => own(inputs).images?.bootPullPolicy,
    "the control plane's images": (inputs) => own(inputs).images?.targets,
    retainOnDelete: ({ retained }) => retained,
    apiServer: (inputs) => own(inputs).components?.apiServer,
    controllerManager: (inputs) => own(inputs).components?.controllerManager,
    scheduler: (inputs) => own(inputs).components?.scheduler,
    etcd: (inputs) => own(inputs).components?.etcd,
    externalEtcd: (inputs) => own(inputs).externalEtcd,
    virtualAddress: (inputs) => own(inputs).virtualAddress?.address,
    virtualRouterId: (inputs) => own(inputs).virtualAddress?.routerId,
    "certificates.days": (inputs) => own(inputs).certificateDays,
    disableKubeProxy: (inputs) => own(inputs).disableKubeProxy,
    // Without an `os` of the pool's, the machine's is the runtime's to tell.
    os: (inputs) => osOf(inputs.hasPoolOs ? inputs : {}),
  },
  contents: { "trusted CA": (inputs) => trustedCas(inputs.hasPoolOs ? inputs : {}) },
  derived: ["generation", "daemons", "storage", "podRange", "images", "hasMirror", "os", "hasPoolOs"],
};

const machine = ({ node }: MemberInputs): string => `${node.name} (${node.address})`;

const REGISTRY: Terms<RegistryInputs> = {
  settings: {
    "mirror.host.address": ({ address }) => address,
    mirror: (inputs) =>
      omit(
        inputs,
        ...(["address", "programs", "server", "passwordHashes", "formerLogin", "loginGeneration"] as const),
        ...(["access", "os", "reviewerKey"] as const),
      ),
    "drift.reviewerKey": ({ reviewerKey }) => reviewerKey,
    os: osOf,
  },
  contents: { binary: ({ programs }) => binaries(programs), "trusted CA": trustedCas },
  derived: ["server", "passwordHashes", "formerLogin", "loginGeneration"],
  brings: { mirror: ({ address, port, version }) => `${address}:${port}, with Distribution ${version}` },
};

const TERMS = {
  [TYPES.hostChecks]: {
    settings: {
      "drift.maxDisruption": ({ review }) => review?.maxDisruption ?? "drain",
      "drift.accept": ({ review }) => review?.accept ?? [],
      ignoreHostChecks: ({ review }) => review?.waived ?? [],
    },
    parts: ({ access }) => access.parts,
    derived: ["machines", "review"],
  } satisfies Terms<HostCheckInputs>,
  [TYPES.mirrorCredentials]: {
    settings: {
      "mirror.caGeneration": ({ caGeneration }) => caGeneration,
      "mirror.loginGeneration": ({ loginGeneration }) => loginGeneration,
    },
    derived: ["address"],
  } satisfies Terms<CredentialInputs>,
  [TYPES.replicaCertificate]: { derived: ["name", "address", "caCertificate"] } satisfies Terms<unknown>,
  [TYPES.registry]: REGISTRY,
  [TYPES.registryImage]: {
    settings: {
      "mirror.container.image": ({ image }) => image.target,
      os: osOf,
      "drift.reviewerKey": ({ reviewerKey }) => reviewerKey,
    },
    contents: { "trusted CA": trustedCas },
    brings: { mirror: ({ address }) => `${address}, in Docker` },
  } satisfies Terms<RegistryImageInputs>,
  [TYPES.mirrorImages]: IMAGES,
  [TYPES.imageCheck]: IMAGES,
  [TYPES.builtImage]: {
    contents: { image: ({ target, imageId }) => ({ [target]: imageId }) },
    brings: { "from Docker": ({ target }) => target },
  } satisfies Terms<BuiltImageInputs>,
  [TYPES.nodeRuntime]: RUNTIME,
  [TYPES.cluster]: {
    brings: {
      cluster: ({ settings: { name, endpoint } }) => `${name}, at ${endpoint}`,
      Kubernetes: ({ settings }) => settings.kubernetesVersion,
      network: ({ settings: { network } }) =>
        `${network.cni}, pods ${network.podCidr}, services ${network.serviceCidr}`,
      etcd: ({ settings }) => settings.externalEtcd?.endpoints.join(", "),
      profile: ({ settings }) => settings.cisExceptions && "cis",
    },
  } satisfies Terms<ClusterInputs>,
  [TYPES.controlPlaneNode]: { ...MEMBER, brings: { "control planes": machine } },
  [TYPES.workerNode]: { ...MEMBER, brings: { workers: machine } },
  [TYPES.clusterServices]: {
    settings: { dns: ({ dns }) => dns, kubeProxy: ({ kubeProxy }) => kubeProxy },
    derived: ["cluster", "reviewedOn"],
  } satisfies Terms<ServiceInputs>,
  [TYPES.secretEncryption]: {
    contents: { encryption: ({ key }) => ({ "of every stored Secret": key }) },
    brings: { encryption: () => "of every stored Secret" },
  } satisfies Terms<EncryptionInputs>,
  [TYPES.timers]: {
    settings: {
      backups: ({ backups }) => backups,
      "certificates.autoRenew": ({ renewWithinDays: days }) => days && `${days} days before they expire`,
      "etcd.defragment": ({ defragment }) => defragment,
    },
    derived: ["controlPlanes", "fixed", "etcdPrefix"],
    brings: {
      timers: (inputs) =>
        schedulesOf(inputs)
          .map(([job, schedule]) => `${job} (${schedule})`)
          .join(", "),
    },
  } satisfies Terms<TimerInputs>,
  [TYPES.poolLogin]: { brings: { allowPools: () => "a login for the workers of other stacks" } },
  [TYPES.addonObjects]: {
    contents: {
      "add-on": ({ name, objects }) =>
        Object.fromEntries(Object.entries(objects).map(([id, digest]) => [`${name} ${id}`, digest])),
    },
    derived: ["isReviewed"],
    brings: { "add-ons": ({ name }) => name },
  } satisfies Terms<ObjectsInputs>,
};

export const termsOf = (type: string): Terms<unknown> =>
  ((TERMS as Record<string, Terms<never>>)[type] as Terms<unknown>) ?? {};
