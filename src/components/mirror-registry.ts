import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { Failure, fieldOf, hasUnknown, ifKnown, isUnknown, type Login, readCa, UNKNOWN } from "../base";
import { fromLock } from "../bundle/lock-file";
import type { Binary } from "../files/managed";
import { registryImageIn } from "../images/preload";
import { dockerLogin } from "../oci/registry/docker-login";
import { containerName, mirrorUrl, mirrorUser, REGISTRY_STORAGE, REGISTRY_VOLUME } from "../render/registry";
import type { CredentialInputs, CredentialOutputs } from "../resources/mirror/credentials";
import type { HandoverInputs } from "../resources/mirror/handover";
import type { MirrorImageInputs } from "../resources/mirror/images";
import type { RegistryInputs } from "../resources/mirror/registry";
import type { RegistryCheckInputs } from "../resources/mirror/registry-check";
import type { RegistryImageInputs, RegistryImageOutputs } from "../resources/mirror/registry-image";
import type { ReplicaCertificateInputs, ReplicaCertificateOutputs } from "../resources/mirror/replica-certificate";
import { TYPES } from "../resources/tokens";
import { checkCertificates } from "../spec/checks/cluster";
import { checkMirror } from "../spec/checks/mirror";
import { checkOs } from "../spec/checks/os";
import { checkOsFiles, mergeOs, readOs } from "../spec/file/os";
import { type MirrorMachine, mirrorMachines, numbered } from "../spec/mirror-machines";
import { SHARED_FORMAT } from "../spec/names";
import { type Problem, under } from "../spec/problems";
import {
  type Architecture,
  artifactFields,
  certificatesSchema,
  driftFields,
  mirrorFields,
  sshSchema,
} from "../spec/schema/cluster";
import { osSchema } from "../spec/schema/os";
import type { Host } from "../ssh/host";
import { type Child, Component, secrets, withSecrets } from "./internal/component";
import { maskingFor } from "./internal/masking-key";
import { containerFor, dockerLoginTo, uploadsFor } from "./internal/mirror-containers";
import { loadPeer } from "./internal/plugins";
import { hostFor, rosterMachine } from "./internal/settings";
import { type Args, after, type DeepInput } from "./internal/settle";
import { type MirrorAccess, pullReplicas, type Replica, replicasOf } from "./mirror-access";

export const schema = z.strictObject({
  ...mirrorFields,
  /** The SSH settings for `host` and `via`. Their own `ssh` overrides these, key by key. */
  ssh: sshSchema.optional(),
  /** Files, kernel settings, CAs, hosts entries and time servers for `host`. Its own `os` is merged over it. */
  os: osSchema.optional(),
  /** The path of the bundle, which holds the registry itself. It is required with `host`. */
  bundle: artifactFields.bundle.optional(),
  /** The path of the lock file. It is required with `host`. */
  lock: artifactFields.lock.optional(),
  /**
   * The path of a public key, such as `cosign.pub`. Airlock then refuses a lock or a bundle that is not signed with the
   * matching private key.
   */
  publicKeyFile: artifactFields.publicKeyFile,
  /** How long certificates are valid, and when `pulumi up` renews them. */
  certificates: certificatesSchema,
  ...driftFields,
});

const CLAIMS = "airlock/claims";

type Spec = z.output<typeof schema>;
export type MirrorRegistryArgs = Args<z.input<typeof schema>>;

export interface BuiltMirror {
  url: string;
  pushUrl: string;
  /** Its further machines. */
  replicas: Replica[];
  ca?: pulumi.Input<string>;
  pull?: DeepInput<Login>;
  push?: DeepInput<Login>;
  proxy?: string;
  via?: Host;
  keeper: MirrorImageInputs["keeper"];
  /** Below `url`. */
  claims: string;
  /** What must be in place before the mirror is used. */
  ready: pulumi.Resource[];
}

/** One machine of the mirror. `at` is its place in the list. */
interface Placed extends Pick<MirrorMachine, "machine"> {
  host: Host;
  programs: Binary[];
  at: number;
}

function check(spec: Spec): Problem[] {
  const isOwn = spec.host ?? spec.hosts;
  const lacking = (["bundle", "lock"] as const).filter((key) => isOwn && !spec[key]);
  const checkLevel = (os: Spec["os"]): Problem[] => [...checkOs(os, "mirror"), ...checkOsFiles(os)];
  return [
    ...checkLevel(spec.os),
    ...mirrorMachines(spec).flatMap(({ path, machine }) => under(path, checkLevel(fieldOf(machine, "os")))),
    ...(spec.os && !isOwn ? [{ path: ["os"], message: "can be used only with host" }] : []),
    ...checkMirror(spec, spec.ssh),
    ...checkCertificates(spec.certificates, 3650),
    ...lacking.map((key) => ({ path: [key], message: "is required with host" })),
  ];
}

/**
 * The registry that a site's nodes pull from. With `host`, Airlock installs the Distribution registry there, with TLS
 * and credentials. With `url`, it uses an existing registry.
 *
 * @example
 * const mirror = new MirrorRegistry("mirror", {
 *   host: { address: "10.20.0.5" },
 *   ssh: { user: "ops", privateKeyFile: "~/.ssh/id_ed25519" },
 *   bundle: "edge.bundle",
 *   lock: "edge.lock.json",
 * });
 */
export class MirrorRegistry extends Component<BuiltMirror> {
  /** The URL from which nodes pull images. On a registry that Airlock installs, it is read-only. */
  readonly url: pulumi.Output<string>;
  /** The URL to which images are pushed. */
  readonly pushUrl: pulumi.Output<string>;
  /** The registry's CA certificate, in PEM. It is undefined without TLS, or if the system's CAs are trusted. */
  readonly caCertificate: pulumi.Output<string | undefined>;
  /** The credentials with which nodes pull. */
  readonly pull: pulumi.Output<Login | undefined>;
  /** The credentials with which images are pushed. */
  readonly push: pulumi.Output<Login | undefined>;
  /**
   * The mirror's URL, CA and pull credentials. Pass it as the `mirror` of a cluster in any stack, which then only
   * pulls.
   */
  readonly pullAccess: pulumi.Output<MirrorAccess>;
  /**
   * The mirror's URLs, CA, and pull and push credentials. Pass it as the `mirror` of a cluster in any stack, which then
   * adds its own images.
   */
  readonly pushAccess: pulumi.Output<MirrorAccess>;

  /** @internal Machines that are nodes too get the shared `os` as such. */
  nodeAddresses: string[] = [];

  constructor(name: string, args: MirrorRegistryArgs, options?: pulumi.ComponentResourceOptions) {
    super("MirrorRegistry", name, options);
    this.start(schema, args, check, (spec) => this.build(spec));
    this.url = this.output(({ url }) => url);
    this.pushUrl = this.output(({ pushUrl }) => pushUrl);
    this.caCertificate = this.output(({ ca }) => ca);
    this.pull = this.output(({ pull }) => pull as Login);
    this.push = this.output(({ push }) => push as Login);
    const sharedFormat = SHARED_FORMAT;
    this.pullAccess = this.outputAfter(({ url, ca, pull, replicas, ready }) => [
      { sharedFormat, url, ca, pull, readOnly: true, replicas: pullReplicas({ replicas }) },
      ready,
    ]);
    this.pushAccess = this.outputAfter(({ url, pushUrl, ca, pull, push, claims, replicas, ready }) => [
      { sharedFormat, url, pushUrl, ca, pull, push, claims, replicas: replicas.length > 0 ? replicas : undefined },
      ready,
    ]);
  }

  private async build(spec: Spec): Promise<BuiltMirror | undefined> {
    if (isUnknown(spec.hosts)) return undefined;
    const machines = mirrorMachines(spec);
    const built = await (machines.length > 0 ? this.install(spec, machines) : refer(spec));
    const username = machines.length > 0 && !spec.container ? userOf("pull", spec) : undefined;
    // Its Delete harms nothing, and is part of every change of the mirror.
    const options = { protect: false, retainOnDelete: false };
    for (const [at, { url }] of [built, ...(isUnknown(built.replicas) ? [] : built.replicas)].entries()) {
      const inputs = { host: ifKnown(url, () => new URL(url).host), username, access: {} };
      this.child<HandoverInputs>(TYPES.mirrorHandover, numbered("handover", at), inputs, [], built.ready, options);
    }
    return built;
  }

  private async install(spec: Spec, machines: MirrorMachine[]): Promise<BuiltMirror> {
    const { tls, anonymousPull, caGeneration, loginGeneration } = spec;
    const hosts = machines.map(({ name, machine }) =>
      hostFor(name, fieldOf(machine, "address"), spec.ssh, fieldOf(machine, "ssh")),
    );
    // Before any host is asked, so that a stale lock stops the run first.
    const programs = machines.map(({ machine }) => programsFor(spec, fieldOf(machine, "architecture")));
    await this.announce(
      { hostRole: "registry", machines: hosts.map(rosterMachine), ssh: spec.ssh, forgotten: spec.forgetHosts },
      hosts,
      fieldOf(spec.drift, "live"),
    );
    const made = this.child<CredentialInputs, CredentialOutputs>(
      TYPES.mirrorCredentials,
      "credentials",
      { address: hosts[0]?.address ?? "", caGeneration, loginGeneration, access: spec.certificates },
      [
        ...(["caCertificate", "caKey", "bridge", "serverCertificate", "serverKey"] as const),
        ...(["pullPassword", "pullHash", "pushPassword", "pushHash", "formerLogin"] as const),
      ],
    );
    const [first, ...replicas] = hosts.map(({ address }) => urlsAt(address, spec)) as [Replica, ...Replica[]];
    return {
      ...{ ...routeIn(spec), ...first, replicas },
      keeper: "airlock",
      claims: CLAIMS,
      ca: ifKnown(tls, () => (tls ? made.caCertificate : undefined)),
      pull: ifKnown(anonymousPull, () =>
        anonymousPull ? undefined : { username: userOf("pull", spec), password: made.pullPassword },
      ),
      push: { username: userOf("push", spec), password: made.pushPassword },
      ready: machines.map(({ machine }, at) =>
        this.installOn(spec, { machine, host: hosts[at] as Host, programs: programs[at] ?? [], at }, made),
      ),
    };
  }

  private installOn(
    spec: Spec,
    { machine, host, programs, at }: Placed,
    made: Child<CredentialOutputs>,
  ): pulumi.Resource {
    const { port, pushPort, tls, anonymousPull, version, loginGeneration } = spec;
    const { bundle = "", strict, adopt, drift, ignoreHostChecks: waived } = spec;
    const [{ name, address }, { caCertificate, caKey, bridge }] = [host, made];
    const server =
      at === 0
        ? made
        : this.child<ReplicaCertificateInputs, ReplicaCertificateOutputs>(
            TYPES.replicaCertificate,
            numbered("certificate", at),
            {
              name,
              address,
              caCertificate,
              access: ifKnown(spec.certificates, () => ({ ...spec.certificates, caKey, bridge })),
            },
            ["serverCertificate", "serverKey"],
          );
    const shared = this.nodeAddresses.includes(address) ? undefined : spec.os;
    const inputs: Args<RegistryInputs> = {
      ...{ address, version, port, pushPort, tls, anonymousPull, programs, loginGeneration },
      architecture: fieldOf(machine, "architecture"),
      os: mergeOs(readOs(shared, secrets), readOs(fieldOf(machine, "os"), secrets)),
      formerLogin: made.formerLogin,
      openFirewall: spec.openFirewall || undefined,
      reviewerKey: fieldOf(drift, "reviewerKey"),
      server: { certificate: server.serverCertificate, privateKey: server.serverKey },
      passwordHashes: { pull: made.pullHash, push: made.pushHash },
      access: { host, bundle, strict, adopt, drift, waived, ca: caCertificate, ...routeIn(spec), ...maskingFor(drift) },
    };
    return spec.container
      ? this.inContainers(spec, spec.container, inputs)
      : this.child<RegistryInputs>(TYPES.registry, numbered("registry", at), inputs, []);
  }

  private inContainers(
    spec: Spec,
    container: NonNullable<Spec["container"]>,
    { access, os, reviewerKey, openFirewall: _open, ...settings }: Args<RegistryInputs>,
  ): pulumi.Resource {
    const { lock = "", publicKeyFile } = spec;
    const { Container, Provider, Volume } = loadPeer("docker", `the mirror ${this.resourceName}`).sdk;
    const { address, architecture } = settings as RegistryInputs;
    const { host, ca, proxy, via } = access as RegistryInputs["access"];
    const image = ifKnown([lock, container, architecture, publicKeyFile], () =>
      fromLock(lock, (read) => registryImageIn(read, container.image, architecture), publicKeyFile),
    );
    const loaded = this.child<RegistryImageInputs, RegistryImageOutputs>(
      TYPES.registryImage,
      "image",
      { address, image, os, reviewerKey, access: access as RegistryImageInputs["access"] },
      ["imageId"],
    );
    const name = (suffix: string): string => `${this.resourceName}-${suffix}`;
    const login = hasUnknown(host) ? { host: after([], UNKNOWN) } : withSecrets(dockerLoginTo(host));
    const options = {
      ...this.childOptions([loaded]),
      provider: new Provider(name("docker"), login, this.childOptions()),
    };
    const volume = new Volume(name("images"), { name: REGISTRY_VOLUME }, { ...options, retainOnDelete: true });
    // Old credentials could not be revoked in a container, so they are not kept.
    const known = after([], {
      ...settings,
      formerLogin: "",
    }) as pulumi.Output<unknown> as pulumi.Output<RegistryInputs>;
    const containers = (["pull", "push"] as const).map((instance) => {
      const uploads = known.apply((each) => uploadsFor(instance, each));
      const volumes = [{ volumeName: volume.name, containerPath: REGISTRY_STORAGE }];
      const args = { ...containerFor(instance), image: loaded.imageId, uploads, volumes };
      return new Container(name(instance), args, { ...options, deleteBeforeReplace: true });
    });

    const { url, pushUrl } = urlsAt(address, spec);
    const forCheck = {
      urls: { [containerName("pull")]: url, [containerName("push")]: pushUrl },
      containers: containers.map(({ id }) => id),
      access: { ca, proxy, via },
    };
    return this.child<RegistryCheckInputs>(TYPES.registryCheck, "check", forCheck, []);
  }
}

function programsFor({ lock = "", version, container, publicKeyFile }: Spec, architecture: Architecture): Binary[] {
  return ifKnown([lock, version, architecture, publicKeyFile], () =>
    container
      ? []
      : fromLock(lock, (read) => read.programs({ name: "registry", version, architecture }), publicKeyFile),
  );
}

function urlsAt(address: string, { port, pushPort, tls }: Spec): Replica {
  const at = (number: number): string => ifKnown([address, number, tls], () => mirrorUrl(address, number, tls));
  return { url: at(port), pushUrl: at(pushPort) };
}

function userOf(instance: "pull" | "push", { loginGeneration }: Spec): string {
  return ifKnown(loginGeneration, () => mirrorUser(instance, loginGeneration));
}

function routeIn({ proxy, via, ssh }: Spec): Pick<BuiltMirror, "proxy" | "via"> {
  return { proxy, via: via && hostFor("mirror.via", fieldOf(via, "address"), ssh, fieldOf(via, "ssh")) };
}

async function pullLogin({ url = "", pull }: Spec): Promise<Login | undefined> {
  if (pull !== "docker") return pull;
  const login = await ifKnown(url, () => dockerLogin(url));
  if (login) return login;
  throw new Failure(`Docker has no credentials for ${url}`, "mirror.pull is set to docker", "run `docker login`");
}

async function refer(spec: Spec): Promise<BuiltMirror> {
  const { url = "", caFile, push, readOnly, claims = CLAIMS } = spec;
  return {
    ...{ url, pushUrl: spec.pushUrl ?? url, pull: await pullLogin(spec), push, claims, ready: [], ...routeIn(spec) },
    replicas: replicasOf(spec),
    ca: spec.ca ?? ifKnown(caFile, () => caFile && readCa(caFile)),
    keeper: ifKnown(readOnly, () => (readOnly ? "others" : "shared")),
  };
}
