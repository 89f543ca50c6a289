import { z } from "zod";
import { isExcluded, withReplacements } from "../addons/found-images";
import { type GeneratedValue, isName, parseKept, withValues } from "../addons/generated";
import { mapImages } from "../addons/image-places";
import { type AddonObject, groupOf, hooksOf, identityOf, isApplied, keyOf, nameOf } from "../addons/objects";
import { rewriter } from "../addons/policy";
import { type Rendered, spreadUnknown } from "../addons/render";
import { forPulumi, isKept, runsOnce, stagesOf } from "../addons/stages";
import { Failure, fieldOf, fingerprint, groupBy, hasUnknown, ifKnown, isUnknown, MASK } from "../base";
import { fallbackNotes } from "../bundle/addons";
import type { ObjectsInputs } from "../resources/addon/inputs";
import type { ReleaseInputs, ReleaseOutputs } from "../resources/addon/release";
import { TYPES } from "../resources/tokens";
import { checkAddon } from "../spec/checks/addons";
import { addonFields } from "../spec/schema/addon";
import { renderOnce } from "./internal/addon-sources";
import { Component, componentSchema, declare, secrets, withSecrets } from "./internal/component";
import { Deployable, type DeployTarget } from "./internal/deployable";
import { hasReviewer } from "./internal/masking-key";
import { loadPeer } from "./internal/plugins";
import * as pulumi from "./internal/sdk";
import { type Args, settle } from "./internal/settle";

export const schema = z.strictObject({
  /** The cluster to deploy on: an `OfflineCluster`, a `KubeadmControlPlane` or a `ClusterReference`. */
  cluster: componentSchema(Deployable, "OfflineCluster, KubeadmControlPlane or ClusterReference"),
  ...addonFields,
});

type Spec = z.output<typeof schema>;
type Generated = NonNullable<Rendered["generated"]>;
export type AddonArgs = Args<z.input<typeof schema>>;

/** An object whose API moves to another version is the same object. */
const VERSIONS = ["v1", "v2", "v1alpha1", "v1alpha2", "v1beta1", "v1beta2", "v1beta3", "v2beta1", "v2beta2"];

/** `objects` are those of the rendering, with other values for what the chart makes up. */
function withPolicy(spec: Spec, rendered: Rendered, objects: AddonObject[], { images }: DeployTarget): AddonObject[] {
  const pullPolicy = rendered.isPodNetwork ? fieldOf(images.rules, "bootPullPolicy") : undefined;
  const replacements = groupBy(rendered.replacements, ({ object }) => object);
  const rewritten = objects.flatMap((object, index) => {
    if (!isApplied(object)) return [];
    const rewrite = rewriter(images.rules, `the add-on ${spec.name}: ${nameOf(object)}`, pullPolicy);
    const inPods = mapImages(object, spec.imagesAt, (image, { isSplit }) =>
      isSplit || isExcluded(spec, image) ? { image } : rewrite(image),
    );
    return withReplacements(inPods, replacements.get(index) ?? [], (image) => rewrite(image).image);
  });
  return (spreadUnknown(rewritten) as AddonObject[]).map((object) => forPulumi(object, spec.timeout));
}

/** As a chart may write a secret: encoded, quoted, or indented line by line. */
function formsOf(text: string): string[] {
  const lines = text.split("\n").map((line) => line.trim());
  return [
    Buffer.from(text).toString("base64"),
    JSON.stringify(text).slice(1, -1),
    encodeURIComponent(text),
    ...lines.filter(({ length }) => length >= 12),
  ];
}

/** A weak secret could be guessed from a fingerprint, so that is a secret too. */
function fingerprintOf(objects: AddonObject[]): string {
  return ifKnown(objects, () => {
    const text = fingerprint(objects.length === 1 ? objects[0] : objects);
    if (objects.some(({ kind }) => kind === "Secret") || secrets.within(objects).length > 0) secrets.add(text);
    return text;
  });
}

/** Leaves out what the chart makes up. A change inside such a value shows in the chart or its values instead. */
function steadyContent(spec: Spec, rendered: Rendered, generated: Generated, target: DeployTarget): string {
  const masked = withPolicy(
    spec,
    rendered,
    withValues(rendered.objects, generated.values, () => MASK),
    target,
  );
  const content = ifKnown([masked, spec.values], () => fingerprint([masked, generated.source]));
  secrets.add(content);
  return content;
}

/** The objects with the values that the release keeps, all of which are secrets but the objects' names. */
function withKept(objects: AddonObject[], places: GeneratedValue[], text?: string): AddonObject[] {
  const kept = parseKept(text);
  const valueFor = ({ id, fresh }: GeneratedValue): unknown => kept[id]?.value ?? fresh;
  const names = places.filter(isName).map(valueFor);
  secrets.add(places.map(valueFor).filter((value) => !names.includes(value)));
  return withValues(objects, places, valueFor);
}

/**
 * Deploys a manifest, a kustomization or a Helm chart, with its images renamed to those in the mirror. List the same
 * source under the `addons` of the `ImageSet`, so that the mirror has those images. `OfflineCluster` does both for its
 * own `addons`.
 *
 * @example
 * const ingress = { name: "ingress", chart: "./ingress-nginx.tgz", namespace: "ingress" };
 * const images = new ImageSet("images", { ...policy, addons: [ingress] });
 * new Addon("ingress", { cluster: controlPlane, ...ingress });
 */
export class Addon extends Component<object> {
  constructor(name: string, args: AddonArgs, options?: pulumi.ComponentResourceOptions) {
    super("Addon", name, options);
    this.start(schema, args, checkAddon, (spec) => this.build(spec));
  }

  private async build(spec: Spec): Promise<object | undefined> {
    const { name, cluster, timeout } = spec;
    const { version } = loadPeer("kubernetes", `the add-on ${this.resourceName}`);
    const target = await cluster.target();
    const rendered = target && (await renderOnce(spec, target, target.images.earlierApis?.get(name)));
    const names = rendered?.objects.map(({ apiVersion, kind, metadata }) => [
      apiVersion,
      kind,
      metadata.name,
      metadata.namespace,
    ]);
    if (!target || !rendered || hasUnknown([target.name, timeout, names])) return undefined;
    for (const text of fallbackNotes([spec])) pulumi.log.info(text, this);
    secrets.add(secrets.within(spec.values).flatMap(formsOf));
    let objects = withPolicy(spec, rendered, rendered.objects, target);
    this.claim(spec, objects);
    const skipped = rendered.objects.filter(
      (each) => !isApplied(each) && hooksOf(each).some((hook) => /delete/.test(hook)),
    );

    const { strict, drift, adminKubeconfig } = target;
    const isOwn = ({ kind, metadata }: AddonObject): boolean =>
      kind === "Namespace" && metadata.name === spec.namespace;
    const isUsed = objects.some(({ metadata }) => metadata.namespace === spec.namespace);
    const namespace = isUsed && !objects.some(isOwn) ? spec.namespace : undefined;
    const ours = { deletedWith: target.owner };
    const hooks = objects.filter((each) => runsOnce(each) && hooksOf(each).length > 0).map(identityOf);
    const { generated } = rendered;
    const content = generated ? steadyContent(spec, rendered, generated, target) : fingerprintOf(objects);
    const forGenerated = generated && {
      cluster: target.name,
      generated: pulumi.secret(JSON.stringify(generated.values)),
    };
    const release = this.child<ReleaseInputs, ReleaseOutputs>(
      TYPES.addonRelease,
      "release",
      { name, namespace, content, access: { adminKubeconfig, strict, drift, hooks, ...forGenerated } },
      ["revision", "event", "kept"],
      [...target.ready, ...target.images.ready],
    );
    const outputs = { revision: release.revision, event: release.event, kept: release.kept };
    const { revision, event, kept } = (await settle(outputs, secrets, new Set())) as ReleaseOutputs;
    if (isUnknown(revision) || revision === undefined) return undefined;
    if (generated) objects = withPolicy(spec, rendered, withKept(rendered.objects, generated.values, kept), target);
    if (skipped.length > 0 && revision === 1)
      pulumi.log.info(`Airlock never runs delete hooks, so these are skipped: ${skipped.map(nameOf).join(", ")}`, this);

    const stages = stagesOf(objects, revision, event);
    let before: pulumi.Resource[] = [release];
    for (const stage of stages) {
      const options = { ...this.childOptions(before), ...ours, provider: cluster.addonProvider, version };
      before = stage.map((object) => this.declareObject(spec, target.name, object, options));
    }
    const lasting = stages.flat().filter((object) => !runsOnce(object));
    const text = ifKnown(lasting, () => pulumi.secret(JSON.stringify(lasting)));
    const forDrift = {
      ...{ cluster: target.name, name, namespace },
      objects: Object.fromEntries(lasting.map((object) => [keyOf(object), fingerprintOf([object])])),
      isReviewed: hasReviewer(drift) || undefined,
      access: { adminKubeconfig, strict, drift, text, hidden: secrets.within(lasting) },
    };
    this.child<ObjectsInputs>(TYPES.addonObjects, "objects", forDrift, [], before, ours);
    return {};
  }

  private claim({ name, cluster }: Spec, objects: AddonObject[]): void {
    const taken = cluster.addonByObject;
    for (const object of objects.filter((each) => !isKept(each))) {
      const other = taken.get(keyOf(object));
      if (other)
        throw new Failure(
          `the add-ons ${other} and ${name} both have ${nameOf(object)}`,
          undefined,
          "remove it from one of them",
        );
      taken.set(keyOf(object), name);
    }
  }

  /** The name omits the add-on, so renaming the add-on deletes nothing. A retained object has it, as add-ons may share one. */
  private declareObject(
    { name, timeout }: Spec,
    cluster: string,
    object: AddonObject,
    options: pulumi.ResourceOptions,
  ): pulumi.Resource {
    const { kind, metadata, apiVersion } = object;
    const [group, own] = [groupOf(object), apiVersion.split("/").at(-1)];
    const typeAt = (version?: string): string => `kubernetes:${group || "core"}/${version}:${kind}`;
    const properties = withSecrets<Record<string, unknown>>(object);
    for (const key of kind === "Secret" ? ["data", "stringData"] : [])
      if (properties[key]) properties[key] = pulumi.secret(properties[key]);
    const place = [metadata.namespace, metadata.name].filter(Boolean).join("/").replaceAll("::", ":%3A");
    return declare(typeAt(own), `${cluster}:${isKept(object) ? `${name}:` : ""}${place}`, properties, {
      ...options,
      ...(isKept(object) && { retainOnDelete: true }),
      ...(kind === "Pod" &&
        runsOnce(object) && { replaceOnChanges: ["metadata.annotations"], deleteBeforeReplace: true }),
      ...(timeout > 0 && { customTimeouts: { create: `${timeout}s`, update: `${timeout}s` } }),
      aliases: VERSIONS.filter((each) => group && each !== own).map((each) => ({ type: typeAt(each) })),
    });
  }
}
