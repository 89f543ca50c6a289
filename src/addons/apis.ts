import { Failure, minorOf, valueAt } from "../base";
import { type AddonObject, nameOf } from "./objects";

// The APIs that a cluster serves by default, by the minor version of Kubernetes.

/** Those that every supported version serves. */
const ALWAYS: Record<string, string> = {
  v1: "Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
  "admissionregistration.k8s.io/v1":
    "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
  "apiextensions.k8s.io/v1": "CustomResourceDefinition",
  "apiregistration.k8s.io/v1": "APIService",
  "apps/v1": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
  "authentication.k8s.io/v1": "SelfSubjectReview TokenReview",
  "authorization.k8s.io/v1":
    "LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
  "autoscaling/v1": "HorizontalPodAutoscaler",
  "autoscaling/v2": "HorizontalPodAutoscaler",
  "batch/v1": "CronJob Job",
  "certificates.k8s.io/v1": "CertificateSigningRequest",
  "coordination.k8s.io/v1": "Lease",
  "discovery.k8s.io/v1": "EndpointSlice",
  "events.k8s.io/v1": "Event",
  "flowcontrol.apiserver.k8s.io/v1": "FlowSchema PriorityLevelConfiguration",
  "networking.k8s.io/v1": "Ingress IngressClass NetworkPolicy",
  "node.k8s.io/v1": "RuntimeClass",
  "policy/v1": "PodDisruptionBudget",
  "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
  "scheduling.k8s.io/v1": "PriorityClass",
  "storage.k8s.io/v1": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment",
};

type Change = [minor: number, apiVersion: string, kinds?: string];

const ADDED: Change[] = [
  [26, "flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema PriorityLevelConfiguration"],
  [33, "networking.k8s.io/v1", "IPAddress ServiceCIDR"],
  [34, "resource.k8s.io/v1", "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"],
  [34, "storage.k8s.io/v1", "VolumeAttributesClass"],
  [36, "admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding"],
  [37, "certificates.k8s.io/v1", "ClusterTrustBundle PodCertificateRequest"],
  [37, "resource.k8s.io/v1", "DeviceTaintRule"],
  [37, "storagemigration.k8s.io/v1", "StorageVersionMigration"],
];

/** A row with no kinds stands for all of them. The first row that fits counts. */
const REMOVED: Change[] = [
  [16, "apps/v1beta1"],
  [16, "apps/v1beta2"],
  [22, "extensions/v1beta1", "Ingress"],
  [16, "extensions/v1beta1"],
  [22, "admissionregistration.k8s.io/v1beta1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"],
  [22, "apiextensions.k8s.io/v1beta1"],
  [22, "apiregistration.k8s.io/v1beta1"],
  [22, "certificates.k8s.io/v1beta1", "CertificateSigningRequest"],
  [22, "coordination.k8s.io/v1beta1", "Lease"],
  [22, "networking.k8s.io/v1beta1", "Ingress IngressClass"],
  [22, "rbac.authorization.k8s.io/v1beta1"],
  [22, "scheduling.k8s.io/v1beta1", "PriorityClass"],
  [22, "storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment"],
  [25, "autoscaling/v2beta1"],
  [25, "batch/v1beta1"],
  [25, "discovery.k8s.io/v1beta1"],
  [25, "events.k8s.io/v1beta1"],
  [25, "node.k8s.io/v1beta1"],
  [25, "policy/v1beta1"],
  [26, "autoscaling/v2beta2"],
  [26, "flowcontrol.apiserver.k8s.io/v1beta1"],
  [27, "storage.k8s.io/v1beta1", "CSIStorageCapacity"],
  [29, "flowcontrol.apiserver.k8s.io/v1beta2"],
  [32, "flowcontrol.apiserver.k8s.io/v1beta3"],
  [34, "admissionregistration.k8s.io/v1beta1", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"],
  [37, "networking.k8s.io/v1beta1", "IPAddress ServiceCIDR"],
  [37, "storage.k8s.io/v1beta1", "VolumeAttributesClass"],
];

/** The minor that removed an API, if this version lacks it for that reason. */
function removedIn(apiVersion: string, kind: string, version: string): number | undefined {
  const [minor] =
    REMOVED.find(([, api, kinds]) => api === apiVersion && (kinds?.split(" ").includes(kind) ?? true)) ?? [];
  return minor !== undefined && minor <= minorOf(version) ? minor : undefined;
}

/** As a chart asks for them: `apps/v1` and `apps/v1/Deployment`. */
const named = (apiVersion: string, kind: string): string[] => [apiVersion, `${apiVersion}/${kind}`];

export function builtInApis(version: string): string[] {
  const added = ADDED.filter(([minor]) => minor <= minorOf(version)).map(([, api, kinds = ""]) => [api, kinds]);
  const all = [...Object.entries(ALWAYS), ...added].flatMap(([api = "", kinds = ""]) =>
    kinds.split(" ").flatMap((kind) => (removedIn(api, kind, version) ? [] : named(api, kind))),
  );
  return [...new Set(all)];
}

/** The APIs that some CustomResourceDefinitions and APIServices add. */
export function apisDefinedBy(objects: AddonObject[]): string[] {
  const all = objects.flatMap(({ kind, spec }) => {
    const [group, versions] = [valueAt(spec, ["group"]), valueAt(spec, ["versions"])];
    if (kind === "APIService") return group ? [`${group}/${valueAt(spec, ["version"])}`] : [];
    if (kind !== "CustomResourceDefinition" || !Array.isArray(versions)) return [];
    return versions
      .filter((each) => valueAt(each, ["served"]) !== false)
      .flatMap((each) => named(`${group}/${valueAt(each, ["name"])}`, String(valueAt(spec, ["names", "kind"]))));
  });
  return [...new Set(all)];
}

export function refuseRemovedApi(object: AddonObject, place: string, version: string): void {
  const { apiVersion, kind } = object;
  const minor = removedIn(apiVersion, kind, version);
  if (!minor) return;
  const successor = builtInApis(version).findLast((api) => api.endsWith(`/${kind}`));
  throw new Failure(
    `${place} has ${nameOf(object)} in an API that Kubernetes ${version} does not serve`,
    `Kubernetes 1.${minor} removed ${kind} from ${apiVersion}`,
    `use a newer release of the add-on, or ${successor ? `change the object to ${successor.slice(0, -kind.length - 1)}` : "take the object out"}`,
  );
}
