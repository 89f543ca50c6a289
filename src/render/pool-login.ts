import type { Tree } from "../base";
import { CONTROL_PLANE_ROLE } from "./cluster-settings";

export const POOLS = "airlock-pools";
export const GATE_LEASE = "airlock-gate";
export const JOIN_GROUP = "system:bootstrappers:kubeadm:default-node-token";
export const JOIN_TOKEN = "bootstrap.kubernetes.io/token";
/** Names the stack that manages a Node, so that others can tell it from a stranger. */
export const STACK_ANNOTATION = "airlock.io/stack";

const RBAC = "rbac.authorization.k8s.io";
const CERTIFICATES = "certificates.k8s.io";
const ADMISSION = "admissionregistration.k8s.io/v1";
const inSystem = { name: POOLS, namespace: "kube-system" };
const base64 = (text: string): string => Buffer.from(text).toString("base64");

function rule(group: string, resources: string[], verbs: string[], resourceNames?: string[]): Tree {
  return { apiGroups: [group], resources, verbs, resourceNames };
}

function granted(kind: "Role" | "ClusterRole", namespace: string | undefined, rules: Tree[]): Tree[] {
  const common = { apiVersion: `${RBAC}/v1`, metadata: { name: POOLS, namespace } };
  const subjects = [{ kind: "ServiceAccount", ...inSystem }];
  return [
    { ...common, kind, rules },
    { ...common, kind: `${kind}Binding`, roleRef: { apiGroup: RBAC, kind, name: POOLS }, subjects },
  ];
}

/** Limits that RBAC cannot express. Without the rule on Secrets, the account could mint any account's token. */
function limits(owner: string): Tree[] {
  const text = JSON.stringify;
  const isGuest = (node: string): string =>
    `(${node} == null || (!${node}.metadata.?labels[?${text(CONTROL_PLANE_ROLE)}].hasValue() && \
${node}.metadata.?annotations[?${text(STACK_ANNOTATION)}].orValue("") != ${text(owner)}))`;
  const isJoinToken = `variables.it.type == ${text(JOIN_TOKEN)} && \
variables.it.?data[?"auth-extra-groups"].orValue("") == ${text(base64(JOIN_GROUP))} && "expiration" in variables.it.data`;
  const only = (resource: string, expression: string, message: string): Tree => ({
    expression: `request.resource.resource != ${text(resource)} || (${expression})`,
    message: `a pool's login ${message}`,
  });
  const spec = {
    failurePolicy: "Fail",
    matchConstraints: {
      resourceRules: [
        {
          apiGroups: ["", "coordination.k8s.io"],
          apiVersions: ["*"],
          operations: ["*"],
          resources: ["nodes", "secrets", "leases"],
        },
      ],
    },
    matchConditions: [
      { name: "pools", expression: `request.userInfo.username == "system:serviceaccount:kube-system:${POOLS}"` },
    ],
    variables: [{ name: "it", expression: "object == null ? oldObject : object" }],
    validations: [
      only("nodes", `${isGuest("object")} && ${isGuest("oldObject")}`, `may not change the nodes of ${owner}`),
      only("secrets", isJoinToken, "may handle no Secret but a join token that expires"),
      only("leases", `variables.it.metadata.name == ${text(GATE_LEASE)}`, "may take no Lease but the gate"),
    ],
  };
  const common = { apiVersion: ADMISSION, metadata: { name: POOLS } };
  return [
    { ...common, kind: "ValidatingAdmissionPolicy", spec },
    { ...common, kind: "ValidatingAdmissionPolicyBinding", spec: { policyName: POOLS, validationActions: ["Deny"] } },
  ];
}

/** A policy cannot read the names in a request, so only a cluster whose kubelets ask for certificates grants this. */
const APPROVING = [
  rule(CERTIFICATES, ["certificatesigningrequests"], ["list"]),
  rule(CERTIFICATES, ["certificatesigningrequests/approval"], ["update"]),
  rule(CERTIFICATES, ["signers"], ["approve"], ["kubernetes.io/kubelet-serving"]),
];

/** The service account that other stacks manage their workers with, in creation order. `owner` has the control planes. */
export function renderPoolLogin(owner: string, approves: boolean = false): Tree[] {
  const annotations = { "kubernetes.io/service-account.name": POOLS };
  return [
    ...limits(owner),
    { apiVersion: "v1", kind: "ServiceAccount", metadata: inSystem, automountServiceAccountToken: false },
    { apiVersion: "v1", kind: "ConfigMap", metadata: inSystem },
    ...granted("ClusterRole", undefined, [
      rule("", ["nodes"], ["get", "list", "patch", "delete"]),
      rule("", ["pods"], ["get", "list", "delete"]),
      rule("", ["pods/eviction"], ["create"]),
      rule("", ["persistentvolumes"], ["list"]),
      rule("apps", ["replicasets", "statefulsets", "daemonsets", "deployments"], ["get"]),
      ...(approves ? APPROVING : []),
    ]),
    ...granted("Role", "kube-node-lease", [rule("coordination.k8s.io", ["leases"], ["get"])]),
    ...granted("Role", "kube-system", [
      rule("", ["secrets"], ["create", "delete"]),
      rule("", ["configmaps"], ["get", "update"], [POOLS]),
      rule("coordination.k8s.io", ["leases"], ["create"]),
      rule("coordination.k8s.io", ["leases"], ["get", "update"], [GATE_LEASE]),
    ]),
    {
      apiVersion: "v1",
      kind: "Secret",
      type: "kubernetes.io/service-account-token",
      metadata: { ...inSystem, annotations },
    },
  ];
}
