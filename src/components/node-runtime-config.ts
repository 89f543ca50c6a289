import type * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { fieldOf, fingerprint, ifKnown, isUnknown, memo, pick, sortedBy, UNKNOWN } from "../base";
import { fromLock } from "../bundle/lock-file";
import { DATA_KINDS } from "../files/places";
import { crictlDownload, nodeDownloads, withContainerd } from "../images/downloads";
import { preloadedNames } from "../images/preload";
import { redirectsOf } from "../images/targets";
import { chosenPackages } from "../preflight/site";
import type { DataDisks } from "../render/disks";
import { daemonsId } from "../render/runtime";
import type { RuntimeInputs, RuntimeOutputs } from "../resources/runtime/inputs";
import { TYPES } from "../resources/tokens";
import { RUNTIMES } from "../runtime/drivers";
import { checkDistinct, placed } from "../spec/checks/cluster";
import { checkNodesOs, checkOs } from "../spec/checks/os";
import { checkNodeRuntimes, checkRuntime } from "../spec/checks/runtime";
import { checkNodesOsFiles, checkOsFiles, mergeOs, readOs } from "../spec/file/os";
import { LISTED_ROLES } from "../spec/names";
import { type Problem, under } from "../spec/problems";
import {
  type Architecture,
  driftFields,
  machineSchema,
  type RuntimeSpec,
  runtimeSchema,
  sshSchema,
} from "../spec/schema/cluster";
import { type DataDisksSpec, dataDisksSchema } from "../spec/schema/disks";
import { osSchema } from "../spec/schema/os";
import { ClusterReference } from "./cluster-reference";
import { type BuiltImages, ImageSet, imagesFor } from "./image-set";
import { Component, componentSchema, secrets } from "./internal/component";
import { maskingFor } from "./internal/masking-key";
import { type BuiltRuntime, hasNames } from "./internal/members";
import { hostFor, rosterMachine, runtimeSettings } from "./internal/settings";
import type { Args } from "./internal/settle";
import { fallbacksOf } from "./mirror-access";

export const schema = z.strictObject({
  /**
   * The `ImageSet` that the nodes get their images from. For workers in the cluster of another stack, give its
   * `ClusterReference`.
   */
  images: z.union(
    [componentSchema(ImageSet, "ImageSet"), componentSchema(ClusterReference, "ClusterReference")],
    "must be an ImageSet or a ClusterReference",
  ),
  /** The machines to prepare. */
  nodes: z.array(machineSchema),
  /** The SSH settings for every machine. A machine's own `ssh` overrides them, key by key. */
  ssh: sshSchema.optional(),
  /** Files, kernel settings, CAs, hosts entries and time servers for every machine. A machine's own `os` is merged over it. */
  os: osSchema.optional(),
  /** The container runtime of every node that has no `runtime` of its own. */
  runtime: runtimeSchema.prefault({}),
  /** The folders that lie on a disk of their own, on every node. A node starts nothing there until the disk is mounted. */
  dataDisks: dataDisksSchema.optional(),
  ...driftFields,
});

type Spec = z.output<typeof schema>;
export type NodeRuntimeConfigArgs = Args<z.input<typeof schema>>;

async function imagesOf(component: Spec["images"]): Promise<BuiltImages | undefined> {
  return component instanceof ImageSet ? component.built : (await component.hosting())?.images;
}

async function check(spec: Spec): Promise<Problem[]> {
  const version = (isUnknown(spec.images) ? undefined : await imagesOf(spec.images))?.kubernetesVersion ?? UNKNOWN;
  return [
    ...checkDistinct(placed("nodes", spec.nodes)),
    ...under(["runtime"], checkRuntime(spec.runtime, version)),
    ...checkNodeRuntimes("nodes", spec.nodes, version),
    ...[
      checkOs(spec.os),
      checkOsFiles(spec.os),
      checkNodesOs("nodes", spec.nodes),
      checkNodesOsFiles("nodes", spec.nodes),
    ].flat(),
  ];
}

function guessedTags({ release, policy }: BuiltImages): RuntimeInputs["guessed"] {
  const guessed = LISTED_ROLES.filter((role) => release.listedBy === "table" && !policy.overrides[role]?.tag);
  const tags = Object.fromEntries(guessed.map((role) => [role, release.tags[role]]));
  return guessed.length > 0 ? { version: release.version, tags } : undefined;
}

function artifactsFor(
  { lock, plan, kubernetesVersion }: BuiltImages,
  runtime: RuntimeSpec,
  architecture: Architecture,
): Pick<RuntimeInputs, "programs" | "packages" | "crictl"> {
  const versions = isUnknown(runtime) ? runtime : { ...runtime, settings: {}, proxy: undefined };
  return ifKnown([lock, kubernetesVersion, versions, architecture], () =>
    fromLock(lock, (read) => {
      if (!isUnknown(plan)) read.pin(plan, [architecture]);
      const programs = nodeDownloads(kubernetesVersion, runtime, architecture).flatMap((wanted) =>
        read.programs(wanted),
      );
      const crictl = read.programIfAny(crictlDownload(kubernetesVersion, architecture));
      return { programs, crictl, packages: read.systemPackages(architecture) };
    }),
  );
}

/** A node's own entries replace the shared ones. Absent if there are none, so that such a node's inputs do not change. */
function disksOf(shared?: DataDisksSpec, own?: DataDisksSpec): DataDisks | undefined {
  return ifKnown([shared, own], () => {
    const entries = DATA_KINDS.map((kind) => [kind, own?.[kind] ?? shared?.[kind]]).filter(([, disk]) => disk);
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  });
}

/**
 * Prepares machines to be nodes. It installs the Kubernetes binaries and the container runtime, applies kernel
 * settings, sets up access to the mirror, and preloads images.
 *
 * @example
 * const machines = new NodeRuntimeConfig("machines", {
 *   images,
 *   ssh: { user: "ops" },
 *   nodes: [{ name: "cp1", address: "10.20.0.11" }, { name: "w1", address: vm.privateIp }],
 * });
 */
export class NodeRuntimeConfig extends Component<BuiltRuntime> {
  constructor(name: string, args: NodeRuntimeConfigArgs, options?: pulumi.ComponentResourceOptions) {
    super("NodeRuntimeConfig", name, options);
    this.start(schema, args, check, (spec) => this.build(spec));
  }

  private async build(spec: Spec): Promise<BuiltRuntime | undefined> {
    const { nodes, ssh, runtime, strict, adopt, drift, forgetHosts: forgotten, ignoreHostChecks: waived } = spec;
    const images = await imagesOf(spec.images);
    if (!images || !hasNames(nodes)) return undefined;
    const { plan, core, mirror, bundle } = images;
    const containerd = ifKnown(images.lock, () => fromLock(images.lock, (read) => read.containerd));
    const sharedOs = readOs(spec.os, secrets);
    const listed = nodes.map(({ ssh: own, runtime: wanted = runtime, ...node }) => ({
      ...node,
      os: { shared: sharedOs, own: readOs(node.os, secrets) },
      runtime: withContainerd(wanted, containerd),
      host: hostFor(node.name, node.address, ssh, own),
    }));
    // Most nodes are alike, and the lock is read once for each kind.
    const artifacts = new Map<string, ReturnType<typeof artifactsFor>>();
    const artifactsOf = ({ architecture, runtime }: (typeof listed)[number]): ReturnType<typeof artifactsFor> =>
      memo(artifacts, fingerprint([architecture, runtime]), () => artifactsFor(images, runtime, architecture));
    // Before any host is asked, so that a stale lock stops the run first.
    listed.forEach(artifactsOf);
    await this.announce(
      { hostRole: "runtime", machines: listed.map(({ host }) => rosterMachine(host)), ssh, forgotten },
      listed.map(({ host }) => host),
      fieldOf(drift, "live"),
    );

    const shared = {
      sandboxImage: ifKnown(core, () => core.targets.pause),
      reviewerKey: fieldOf(drift, "reviewerKey"),
      guessed: ifKnown(plan, () => guessedTags(images)),
      mirror: mirror && {
        url: mirror.url,
        fallbacks: fallbacksOf(mirror),
        ca: mirror.ca,
        pull: mirror.pull,
        existing: mirror.keeper !== "airlock",
        redirect: ifKnown(plan, () => redirectsOf(plan, images.policy, mirror.url)),
      },
    };
    const pinned = ifKnown(plan, () =>
      preloadedNames({ plan, pullPolicy: images.policy.pullPolicy, hasMirror: mirror !== undefined }),
    );
    const machines = listed.map((each) => {
      const { host, runtime: wanted, packages: patterns } = each;
      const [node, own] = [pick(each, "name", "address", "architecture"), artifactsOf(each)];
      const packages = ifKnown([own, patterns], () => chosenPackages(own.packages, patterns));
      const inputs: Args<RuntimeInputs> = {
        ...shared,
        node,
        images: imagesFor(images, node.architecture, fieldOf(wanted, "kind")),
        ...runtimeSettings(wanted, images.kubernetesVersion),
        pinned: ifKnown(fieldOf(wanted, "kind"), () =>
          RUNTIMES[wanted.kind].images.pins === "config" ? pinned : undefined,
        ),
        programs: fieldOf(own, "programs"),
        crictl: fieldOf(own, "crictl"),
        packages,
        os: mergeOs(each.os.shared, each.os.own),
        dataDisks: disksOf(spec.dataDisks, each.dataDisks),
        access: { host, bundle, strict, adopt, drift, waived, ...maskingFor(drift) },
      };
      const resource = this.child<RuntimeInputs, RuntimeOutputs>(
        TYPES.nodeRuntime,
        node.name,
        inputs,
        ["generation"],
        images.ready,
        // It is a hash of settings that may hold a password.
        { additionalSecretOutputs: ["generation"] },
      );
      const daemons = ifKnown(fieldOf(own, "programs"), () => daemonsId(own.programs));
      return { ...each, resource, daemons, packages, strict, adopt, drift, waived };
    });
    return { images, machines, ssh };
  }
}

const runtimeComponent = componentSchema(NodeRuntimeConfig, "NodeRuntimeConfig");
export const runtimesSchema = z.union(
  [runtimeComponent, z.array(runtimeComponent).min(1)],
  "must be a NodeRuntimeConfig, or a list of them",
);

export async function preparedBy(runtime: z.output<typeof runtimesSchema>): Promise<BuiltRuntime | undefined> {
  const all = await Promise.all([runtime].flat().map((component) => component.built));
  const [first] = all;
  if (!first || all.includes(undefined)) return undefined;
  const machines = all.flatMap((each) => each?.machines ?? []);
  return { images: first.images, ssh: first.ssh, machines: sortedBy(machines, ({ host }) => host.name) };
}
