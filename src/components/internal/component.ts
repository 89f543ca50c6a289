import { z } from "zod";
import { Failure, fingerprint, hasUnknown, isUnknown, Secrets, UNKNOWN, valueAt } from "../../base";
import { FUNCTIONS } from "../../resources/tokens";
import type { Announcement } from "../../run/roster";
import { type Problem, SpecFailure } from "../../spec/problems";
import { parse } from "../../spec/schema/parse";
import type { Host } from "../../ssh/host";
import { asPulumiError } from "./errors";
import { allDeclared, track } from "./pending";
import { requireOwnPlugin } from "./plugins";
import * as pulumi from "./sdk";
import { type Args, after, settle } from "./settle";

/** Shared by all components of a program, since one derives its inputs from the arguments of another. */
export const secrets = new Secrets();

export type Child<O> = pulumi.CustomResource & { [K in keyof O]: pulumi.Output<O[K]> };

/** An argument that is another component. The schemas for other languages take its name from the description. */
export function componentSchema<T>(type: { prototype: T }, name: string): z.ZodType<T, T> {
  return z
    .custom<T>((value) => Object.prototype.isPrototypeOf.call(type.prototype, value as object), {
      error: ({ input }) => (input === undefined ? "is required" : `must be a ${name}`),
    })
    .describe(name);
}

/** Data in which secrets are marked for Pulumi. */
export function withSecrets<T>(value: T): T {
  return secrets.mark(value, pulumi.secret) as T;
}

/** Waits until the resources are deployed. Unlike `dependsOn` it is not stored, so destroying one destroys nothing else. */
export function whenDeployed(resources: pulumi.Resource[]): Promise<unknown> {
  return Promise.all(resources.map(({ urn }) => new Promise((resolve) => urn.apply(resolve))));
}

/**
 * What the components share. Each waits for its arguments, checks them all, and only then declares its
 * children, so any argument can be an Output. `D` is what the next component in the chain needs from it.
 */
export abstract class Component<D> extends pulumi.ComponentResource<unknown> {
  /** @internal Undefined in a preview that does not know enough to name the children. */
  declare built: Promise<D | undefined>;
  /** @internal It checks all hosts by itself, ahead of the mirror, so its parts need not. */
  readonly checksHosts: boolean = false;
  protected readonly owner?: Component<unknown>;
  /** Shared with its parts, so that no host is surveyed twice. */
  private readonly surveys: Map<string, Promise<unknown>>;
  /** Older engines do not hand this option down to children. */
  protected readonly retained: boolean;
  private readonly dependencies = new Set<pulumi.Resource>();

  protected constructor(
    private readonly kind: string,
    protected readonly resourceName: string,
    options?: pulumi.ComponentResourceOptions,
  ) {
    // The arguments are not passed on: newer SDKs would store them, and a key in a plain string would be in clear.
    super(`airlock:index:${kind}`, resourceName, {}, options);
    this.owner = options?.parent instanceof Component ? options.parent : undefined;
    this.surveys = this.owner?.surveys ?? new Map();
    this.retained = options?.retainOnDelete ?? this.owner?.retained ?? false;
  }

  /** Pulumi waits for this before it takes a `dependsOn` on the component to mean its children. */
  protected override async initialize(): Promise<unknown> {
    await Promise.resolve();
    return this.built;
  }

  /** `build` gets the checked arguments, any part of which may be `UNKNOWN` in a preview. */
  protected start<S extends z.ZodType>(
    schema: S,
    args: unknown,
    check: (spec: z.output<S>) => Problem[] | Promise<Problem[]>,
    build: (spec: z.output<S>) => Promise<D | undefined>,
  ): void {
    const run = async (): Promise<D | undefined> => {
      requireOwnPlugin();
      const { value, problems } = parse(schema, await settle(args, secrets, this.dependencies));
      if (!isUnknown(value)) problems.push(...(await check(value)));
      if (problems.length > 0) throw new SpecFailure(`${this.kind} ${this.resourceName}`, problems);
      const built = isUnknown(value) ? undefined : await build(value);
      if (!built)
        pulumi.log.warn(
          "Its resources cannot be previewed yet, as their names depend on a value that is not known.",
          this,
        );
      if (this.owner) this.registerOutputs();
      return built;
    };
    this.built = run().catch((error: unknown) => {
      throw this.plainly(error);
    });
    track(this.built);
    // Pulumi waits for these outputs, also under mocks, and so for every resource and for the summary.
    if (!this.owner) this.registerOutputs(this.summarize());
  }

  /** The provider has seen each resource's change by then, and says them all at once. */
  private async summarize(): Promise<Record<string, never>> {
    if ((await allDeclared()) && pulumi.isDryRun()) await this.ask(FUNCTIONS.summarize, {});
    return {};
  }

  protected plainly(error: unknown): unknown {
    return asPulumiError(error, (text) => secrets.redact(text), this);
  }

  protected output<T>(pick: (built: D) => pulumi.Input<T>): pulumi.Output<T> {
    const unknown = (value: unknown): unknown => (hasUnknown(value) ? pulumi.unknown : withSecrets(value));
    return pulumi.output(this.built.then((built) => unknown(built ? pick(built) : UNKNOWN))) as pulumi.Output<T>;
  }

  /** For a child, which depends on whatever this component's arguments came from. */
  protected childOptions(dependsOn: pulumi.Input<pulumi.Resource>[] = []): pulumi.ResourceOptions {
    return {
      parent: this,
      dependsOn: [...this.dependencies, ...dependsOn],
      ...(this.retained && { retainOnDelete: true }),
    };
  }

  /** An output that resolves only when some resources are in place, and makes what uses it depend on them. */
  protected outputAfter<T>(pick: (built: D) => [value: unknown, ready: pulumi.Resource[]]): pulumi.Output<T> {
    return pulumi.output(
      this.built.then((built) => {
        const [value, ready] = built ? pick(built) : [UNKNOWN, []];
        return after(ready, withSecrets(value));
      }),
    ) as pulumi.Output<T>;
  }

  /**
   * Declares a custom resource. It names no plugin version, so that one provider process serves a whole run:
   * a second, for resources that an older release made, would not have the roster.
   */
  protected child<I, O = object>(
    type: string,
    suffix: string,
    inputs: Args<I>,
    outputs: (keyof O)[],
    dependsOn?: pulumi.Input<pulumi.Resource>[],
    options?: pulumi.CustomResourceOptions,
  ): Child<O> {
    const properties = { ...Object.fromEntries(outputs.map((key) => [key, undefined])), ...withSecrets(inputs) };
    const name = `${this.resourceName}-${suffix}`;
    return declare(type, name, properties, { ...this.childOptions(dependsOn), ...options }) as Child<O>;
  }

  /** Puts machines on this run's roster, and starts their surveys. */
  protected async announce(announcement: Announcement, hosts: Host[] = [], live: boolean = true): Promise<void> {
    const [answer] = await Promise.all([this.ask(FUNCTIONS.announce, announcement), this.survey(hosts, live)]);
    const refusal = valueAt(answer, ["refusal"]);
    if (refusal) throw new Failure(String(refusal), undefined, "give each its own");
  }

  /** A host of which anything is unknown is left out, since one unknown argument skips the whole call. */
  protected async survey(hosts: Host[], live: boolean): Promise<void> {
    const known = new Map(hosts.filter((host) => !hasUnknown(host)).map((host) => [fingerprint(host), host]));
    const fresh = [...known].filter(([key]) => !this.surveys.has(key));
    const asked =
      fresh.length > 0 && this.ask(FUNCTIONS.survey, { hosts: fresh.map(([, host]) => host), live: live !== false });
    for (const [key] of fresh) this.surveys.set(key, Promise.resolve(asked));
    await Promise.all([...known.keys()].map((key) => this.surveys.get(key)));
  }

  /** Sorts control planes into the order in which they are updated, which depends on their health. */
  protected async inTurns(hosts: Host[], live: boolean): Promise<Host[]> {
    const answer = hosts.length > 1 && (await this.ask(FUNCTIONS.order, { hosts, live }));
    const names = valueAt(answer, ["names"]);
    return Array.isArray(names) ? hosts.toSorted((a, b) => names.indexOf(a.name) - names.indexOf(b.name)) : hosts;
  }

  private async ask(token: string, args: object): Promise<unknown> {
    return hasUnknown(args) || pulumi.invoke(token, withSecrets(args), { parent: this });
  }
}

class ChildResource extends pulumi.CustomResource {}

export function declare(
  type: string,
  name: string,
  properties: object,
  options: pulumi.CustomResourceOptions,
): pulumi.CustomResource {
  // The SDK formats a stack trace for each property, in case it leaks, which takes 30 ms a resource.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    const resource = new ChildResource(type, name, properties, options);
    track(settle(resource.urn, secrets, new Set()));
    return resource;
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}
