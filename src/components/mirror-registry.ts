import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { fromLock } from "../bundle/lock-file";
import { dockerLogin } from "../oci/docker-login";
import { mirrorUrl, mirrorUser } from "../render/registry";
import type { CredentialInputs, CredentialOutputs } from "../resources/mirror-credentials";
import type { HandoverInputs } from "../resources/mirror-handover";
import type { MirrorImageInputs } from "../resources/mirror-images";
import type { RegistryInputs } from "../resources/registry";
import { TYPES } from "../resources/types";
import { checkCertificates, checkMirror } from "../spec/checks";
import { fieldOf, ifKnown } from "../spec/data";
import { Failure } from "../spec/failure";
import { readCa } from "../spec/paths";
import type { Problem } from "../spec/problems";
import { cargoFields, certificatesSchema, conductFields, type Login, mirrorFields, sshSchema } from "../spec/schema";
import { type Host, hostOf } from "../ssh/host";
import { Component } from "./component";
import type { Args, DeepInput } from "./settle";

const schema = z.strictObject({
  ...mirrorFields,
  ssh: sshSchema.optional(),
  /** Required with `host`. */
  bundle: cargoFields.bundle.optional(),
  /** Required with `host`. */
  lock: cargoFields.lock.optional(),
  publicKeyFile: cargoFields.publicKeyFile,
  certificates: certificatesSchema,
  ...conductFields,
});

const CLAIMS = "airlock/claims";

type Spec = z.output<typeof schema>;
export type MirrorRegistryArgs = Args<z.input<typeof schema>>;

export interface BuiltMirror {
  url: string;
  pushUrl: string;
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

function check(spec: Spec): Problem[] {
  const lacking = (["bundle", "lock"] as const).filter((key) => spec.host && !spec[key]);
  return [
    ...checkMirror(spec),
    ...checkCertificates(spec.certificates, 3650),
    ...lacking.map((key) => ({ path: [key], message: "is required with host" })),
  ];
}

/**
 * The registry that a site's nodes pull from: Distribution under systemd, with TLS and credentials, or a
 * reference to a registry that exists.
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
  /** Where nodes pull. On Airlock's own mirror it is read-only. */
  readonly url: pulumi.Output<string>;
  readonly pushUrl: pulumi.Output<string>;
  /** In PEM. Undefined without TLS, or where the system's CAs are trusted. */
  readonly caCertificate: pulumi.Output<string | undefined>;
  /** The login that nodes hold. */
  readonly pull: pulumi.Output<Login | undefined>;
  readonly push: pulumi.Output<Login | undefined>;

  constructor(name: string, args: MirrorRegistryArgs, options?: pulumi.ComponentResourceOptions) {
    super("MirrorRegistry", name, options);
    this.start(schema, args, check, (spec) => this.build(spec));
    this.url = this.output(({ url }) => url);
    this.pushUrl = this.output(({ pushUrl }) => pushUrl);
    this.caCertificate = this.output(({ ca }) => ca);
    this.pull = this.output(({ pull }) => pull as Login);
    this.push = this.output(({ push }) => push as Login);
  }

  private async build(spec: Spec): Promise<BuiltMirror> {
    const built = await (spec.host ? this.install(spec, spec.host) : refer(spec));
    const host = ifKnown(built.url, () => new URL(built.url).host);
    const username = spec.host && userOf("pull", spec);
    // Its Delete harms nothing, and is part of every change of the mirror.
    const options = { protect: false, retainOnDelete: false };
    this.child<HandoverInputs>(
      TYPES.mirrorHandover,
      "handover",
      { host, username, access: {} },
      [],
      built.ready,
      options,
    );
    return built;
  }

  private async install(spec: Spec, machine: NonNullable<Spec["host"]>): Promise<BuiltMirror> {
    const {
      port,
      pushPort,
      tls,
      anonymousPull,
      version,
      caGeneration,
      loginGeneration,
      bundle = "",
      lock = "",
      strict,
      adopt,
      drift,
      ignoreHostChecks: waived,
    } = spec;
    const [address, architecture] = [fieldOf(machine, "address"), fieldOf(machine, "architecture")];
    const host = hostOf("mirror", address, spec.ssh, fieldOf(machine, "ssh"));
    const programs = ifKnown([lock, version, architecture, spec.publicKeyFile], () =>
      fromLock(lock, (read) => read.programs({ name: "registry", version, architecture }), spec.publicKeyFile),
    );
    await this.announce(
      { duty: "registry", machines: [{ name: host.name, address }], ssh: spec.ssh, forgotten: spec.forgetHosts },
      [host],
      fieldOf(drift, "live"),
    );

    const made = this.child<CredentialInputs, CredentialOutputs>(
      TYPES.mirrorCredentials,
      "credentials",
      { address, caGeneration, loginGeneration, access: spec.certificates },
      [
        ...(["caCertificate", "serverCertificate", "serverKey"] as const),
        ...(["pullPassword", "pullHash", "pushPassword", "pushHash", "formerLogin"] as const),
      ],
    );
    const inputs: Args<RegistryInputs> = {
      ...{ address, architecture, version, port, pushPort, tls, anonymousPull, programs, loginGeneration },
      formerLogin: made.formerLogin,
      reviewerKey: fieldOf(drift, "reviewerKey"),
      server: { certificate: made.serverCertificate, privateKey: made.serverKey },
      passwordHashes: { pull: made.pullHash, push: made.pushHash },
      access: { host, bundle, strict, adopt, drift, waived, ca: made.caCertificate, ...routeIn(spec) },
    };
    const urlAt = (number: number): string => ifKnown([address, number, tls], () => mirrorUrl(address, number, tls));
    return {
      ...routeIn(spec),
      keeper: "airlock",
      claims: CLAIMS,
      url: urlAt(port),
      pushUrl: urlAt(pushPort),
      ca: ifKnown(tls, () => (tls ? made.caCertificate : undefined)),
      pull: ifKnown(anonymousPull, () =>
        anonymousPull ? undefined : { username: userOf("pull", spec), password: made.pullPassword },
      ),
      push: { username: userOf("push", spec), password: made.pushPassword },
      ready: [this.child<RegistryInputs>(TYPES.registry, "registry", inputs, [])],
    };
  }
}

function userOf(instance: "pull" | "push", { loginGeneration }: Spec): string {
  return ifKnown(loginGeneration, () => mirrorUser(instance, loginGeneration));
}

function routeIn({ proxy, via, ssh }: Spec): Pick<BuiltMirror, "proxy" | "via"> {
  return { proxy, via: via && hostOf("mirror.via", fieldOf(via, "address"), ssh, fieldOf(via, "ssh")) };
}

async function pullLogin({ url = "", pull }: Spec): Promise<Login | undefined> {
  if (pull !== "docker") return pull;
  const login = await ifKnown(url, () => dockerLogin(new URL(url).host));
  if (login) return login;
  throw new Failure(`Docker has no login for ${url}`, "mirror.pull says to take it from there", "run `docker login`");
}

async function refer(spec: Spec): Promise<BuiltMirror> {
  const { url = "", caFile, push, readOnly, claims = CLAIMS } = spec;
  return {
    ...{ url, pushUrl: url, pull: await pullLogin(spec), push, claims, ready: [], ...routeIn(spec) },
    ca: ifKnown(caFile, () => caFile && readCa(caFile)),
    keeper: ifKnown(readOnly, () => (readOnly ? "others" : "shared")),
  };
}
