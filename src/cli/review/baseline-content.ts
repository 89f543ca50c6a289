import { formatKept, parseKept } from "../../addons/generated";
import { pemIn } from "../../addons/generated-text";
import { type AddonObject, identityOf, keyOf } from "../../addons/objects";
import { Failure, isTree, mapValues, omit, PEM_CERTIFICATE, type Secrets, type Tree, valueAt } from "../../base";
import { userIn } from "../../kube/kubeconfig";
import { renderKubeconfig } from "../../render/kubeconfig";
import { holdsSecret } from "../../resources/addon/copy";
import type { ObjectsInputs } from "../../resources/addon/inputs";
import { RESOURCE_TYPES } from "../../resources/all";
import type { Inputs } from "../../resources/resource-type";
import { isPublic, type StackMasks } from "../../resources/review/stack-masks";
import { TYPES } from "../../resources/tokens";
import { formatPath, type Path } from "../../spec/problems";
import { type Host, isHost } from "../../ssh/host";
import type { StateResource } from "../stack-state";
import type { BaselineResource } from "./baseline-file";

// From a resource in the state to the same resource with no secret.

/** The keys of `access` that a review does not need. */
const CREDENTIALS = [
  ...[
    "login",
    "pull",
    "push",
    "adminKubeconfig",
    "poolToken",
    "maskingKey",
    "proxy",
    "via",
    "docker",
    "receiver",
    "caKey",
  ],
  ...["text", "hidden", "generated", "hooks", "kubelets", "bundle", "publicKeyFile"],
];
/** These hold `access` of their own kind. Below any other key, a name is the user's. */
const NESTED = ["mirror", "pool"];

export interface Context {
  masks: StackMasks;
  secrets: Secrets;
  /** How the reviewer reaches a machine. */
  forReviewer(host: Host): Host;
  controlPlanesOf(cluster: string): unknown;
}

function withHosts(value: unknown, context: Context): unknown {
  if (isHost(value)) return context.forReviewer(value);
  if (Array.isArray(value)) return value.map((item) => withHosts(item, context));
  return isTree(value) ? mapValues(value, (inner) => withHosts(inner, context)) : value;
}

export function withoutCredentials(access: Tree): Tree {
  const kept = mapValues(omit(access, ...CREDENTIALS), (inner, key) =>
    NESTED.includes(key) && isTree(inner) ? withoutCredentials(inner) : inner,
  );
  return { ...kept, ...(access.pull !== undefined && { needsLogin: true }) };
}

/** The objects keep only their names. Their fingerprints could give a secret away. */
function addonOf({ cluster, access }: ObjectsInputs, context: Context): { inputs: Tree; access: Tree } {
  const objects = JSON.parse(access.text) as AddonObject[];
  const withSecrets = objects.filter((each) => holdsSecret(each, access.hidden)).map(keyOf);
  const text = JSON.stringify(objects.map(identityOf));
  return {
    inputs: { objects: {} },
    access: { text, hidden: [], withSecrets, controlPlanes: context.controlPlanesOf(cluster) },
  };
}

/** Of the secret outputs, a review needs only the certificates, for their dates. */
function outputsOf({ type, outputs }: StateResource): Tree {
  const { secretOutputs = [] } = RESOURCE_TYPES.find((each) => each.type === type) ?? {};
  const { kubeconfig, kept } = outputs as Record<string, string | undefined>;
  const certificate = { "client-certificate-data": valueAt(userIn(kubeconfig), ["client-certificate-data"]) };
  const certificates = mapValues(parseKept(kept), (each) => ({
    value: (pemIn(each?.value).match(PEM_CERTIFICATE) ?? []).join("\n"),
  }));
  return {
    ...omit(outputs, ...secretOutputs, "formerLogin"),
    ...(kubeconfig && { kubeconfig: renderKubeconfig("", "", "", "", certificate) }),
    ...(kept && { kept: formatKept(certificates) }),
  };
}

/** The last guard: whatever the rest has missed stops the command. */
function requireNoSecret(resource: BaselineResource, secrets: Secrets): void {
  const found = new Set(secrets.within(resource).filter((text) => !isPublic(text)));
  // Its placeholder is a fingerprint too, and the same one where no secret went into it.
  found.delete(resource.inputs.generation as string);
  const placeOf = (value: unknown, path: Path): Path | undefined => {
    if (typeof value === "string") return found.has(value) ? path : undefined;
    const entries = Array.isArray(value) ? [...value.entries()] : isTree(value) ? Object.entries(value) : [];
    return entries.map(([key, inner]) => placeOf(inner, [...path, key])).find(Boolean);
  };
  const place = found.size > 0 && placeOf(resource, []);
  if (!place) return;
  throw new Failure(
    `cannot write a baseline: ${formatPath(place)} of ${resource.urn.split("::").at(-1)} is or holds a Pulumi secret`,
    "a review needs that value in clear, as it needs all names, addresses, versions and paths",
    "give it to Airlock as a plain value, and not with !config, !env, !file or as a secret Output; if a short secret only happens to be a part of that text, choose another secret; then run pulumi up",
  );
}

export function withoutSecrets(resource: StateResource, context: Context): BaselineResource {
  const { urn, id, type } = resource;
  const inputs = omit(resource.inputs, "drift") as unknown as Inputs;
  const { masked, masks } = context.masks.apply(type, inputs);
  const addon = type === TYPES.addonObjects ? addonOf(inputs as ObjectsInputs, context) : undefined;
  const access = {
    ...withoutCredentials(inputs.access),
    ...addon?.access,
    ...(inputs.access.maskingKey && masks && { masks: omit(masks, "rules") }),
  };
  const own = { ...addon?.inputs, ...(type === TYPES.addonRelease && { content: "" }) };
  const result = {
    urn,
    id,
    inputs: { ...masked, ...own, access: withHosts(access, context) },
    outputs: outputsOf(resource),
  };
  requireNoSecret(result, context.secrets);
  return result;
}
