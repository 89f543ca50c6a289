import { hasUnknown, isTree, isUnknown, merge, type Tree, UNKNOWN, valueAt } from "../base";
import type { Path, Problem } from "./problems";

// The settings of `profile: cis`, by the numbers of the CIS Kubernetes Benchmark 1.12. docs/reference/cis.md shows all checks.

interface Rule {
  check: string;
  path: string[];
  /** What the profile puts there, if the spec says nothing. */
  value?: unknown;
  /** Whether a value that the spec states passes. By default only `value` does. */
  allows?(stated: string): boolean;
}

const flag = (pod: string, name: string): string[] => [pod, "extraArgs", name];
const api = (name: string): string[] => flag("apiServer", name);
const has =
  (word: string) =>
  (stated: string): boolean =>
    stated.split(",").includes(word);
const lacks =
  (word: string) =>
  (stated: string): boolean =>
    !has(word)(stated);
const is =
  (wanted: unknown) =>
  (stated: string): boolean =>
    stated === String(wanted);
const atLeast =
  (least: number) =>
  (stated: string): boolean =>
    Number(stated) >= least;
const anything = (): boolean => true;
const nothing = (): boolean => false;

const areStrong = (stated: string): boolean =>
  stated.split(",").every((name) => /^TLS_(ECDHE_\w+_WITH_)?(AES_\d+_GCM|CHACHA20)_/.test(name));

const CIPHERS = ["ECDSA", "RSA"].flatMap((key) =>
  ["128_GCM_SHA256", "256_GCM_SHA384"].map((cipher) => `TLS_ECDHE_${key}_WITH_AES_${cipher}`),
);

/** Who did what, and never a request's body, which may hold a secret. Health checks and heartbeats would drown the rest. */
const AUDIT = {
  policy: {
    omitStages: ["RequestReceived"],
    rules: [
      { level: "None", nonResourceURLs: ["/healthz*", "/livez*", "/readyz*"] },
      {
        level: "None",
        userGroups: ["system:nodes"],
        resources: [{ group: "coordination.k8s.io", resources: ["leases"] }],
      },
      {
        level: "None",
        users: ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"],
        resources: [{ group: "coordination.k8s.io", resources: ["leases"] }],
      },
      { level: "Metadata" },
    ],
  },
  ...{ maxDays: 30, maxFiles: 10, maxMegabytes: 100 },
};

/** A kubelet's setting, which its flag would override. */
const kubelet = (check: string, field: string, name: string, allows: Rule["allows"]): Rule[] => [
  { check, path: ["kubelet", ...field.split(".")], allows },
  { check, path: ["kubeletArgs", name], allows },
];
const plugin = (check: string, key: "enable" | "disable", name: string): Rule[] => [
  { check, path: api(`${key}-admission-plugins`), allows: lacks(name) },
  { check, path: ["apiServer", "admission", key], allows: lacks(name) },
];
const logs = (check: string, field: string, name: string, least: number): Rule[] => [
  { check, path: ["apiServer", "audit", field], allows: atLeast(least) },
  { check, path: api(`audit-log-${name}`), allows: atLeast(least) },
];

const RULES: Rule[] = [
  { check: "1.2.2", path: api("token-auth-file"), allows: nothing },
  { check: "1.2.5", path: api("kubelet-certificate-authority"), value: "/etc/kubernetes/pki/ca.crt", allows: Boolean },
  { check: "1.2.5", path: ["kubelet", "serverTLSBootstrap"], value: true },
  { check: "1.2.5", path: ["kubeletArgs", "rotate-server-certificates"], allows: is(true) },
  { check: "1.2.6", path: api("authorization-mode"), allows: lacks("AlwaysAllow") },
  { check: "1.2.7", path: api("authorization-mode"), allows: has("Node") },
  { check: "1.2.8", path: api("authorization-mode"), allows: has("RBAC") },
  ...plugin("1.2.10", "enable", "AlwaysAdmit"),
  ...plugin("1.2.12", "disable", "ServiceAccount"),
  ...plugin("1.2.13", "disable", "NamespaceLifecycle"),
  { check: "1.2.14", path: api("enable-admission-plugins"), allows: has("NodeRestriction") },
  { check: "1.2.15", path: api("profiling"), value: false },
  { check: "1.2.16", path: ["apiServer", "audit"], value: AUDIT, allows: anything },
  { check: "1.2.16", path: api("audit-log-path"), allows: Boolean },
  ...logs("1.2.17", "maxDays", "maxage", 30),
  ...logs("1.2.18", "maxFiles", "maxbackup", 10),
  ...logs("1.2.19", "maxMegabytes", "maxsize", 100),
  { check: "1.2.21", path: api("service-account-lookup"), allows: is(true) },
  { check: "1.2.29", path: api("tls-cipher-suites"), value: CIPHERS.join(), allows: areStrong },
  { check: "1.2.30", path: api("service-account-extend-token-expiration"), value: false },
  { check: "1.3.1", path: flag("controllerManager", "terminated-pod-gc-threshold"), value: 1000, allows: anything },
  { check: "1.3.2", path: flag("controllerManager", "profiling"), value: false },
  { check: "1.3.3", path: flag("controllerManager", "use-service-account-credentials"), allows: is(true) },
  {
    check: "1.3.6",
    path: flag("controllerManager", "feature-gates"),
    allows: lacks("RotateKubeletServerCertificate=false"),
  },
  { check: "1.3.7", path: flag("controllerManager", "bind-address"), allows: is("127.0.0.1") },
  { check: "1.4.1", path: flag("scheduler", "profiling"), value: false },
  { check: "1.4.2", path: flag("scheduler", "bind-address"), allows: is("127.0.0.1") },
  { check: "2.2", path: flag("etcd", "client-cert-auth"), allows: is(true) },
  { check: "2.3", path: flag("etcd", "auto-tls"), allows: is(false) },
  { check: "2.5", path: flag("etcd", "peer-client-cert-auth"), allows: is(true) },
  { check: "2.6", path: flag("etcd", "peer-auto-tls"), allows: is(false) },
  ...kubelet("4.2.1", "authentication.anonymous.enabled", "anonymous-auth", is(false)),
  ...kubelet("4.2.2", "authorization.mode", "authorization-mode", lacks("AlwaysAllow")),
  ...kubelet("4.2.4", "readOnlyPort", "read-only-port", is(0)),
  ...kubelet("4.2.6", "makeIPTablesUtilChains", "make-iptables-util-chains", is(true)),
  ...kubelet("4.2.10", "rotateCertificates", "rotate-certificates", is(true)),
  { check: "4.2.12", path: ["kubelet", "tlsCipherSuites"], value: CIPHERS, allows: areStrong },
  { check: "4.2.12", path: ["kubeletArgs", "tls-cipher-suites"], allows: areStrong },
  {
    check: "4.3.1",
    path: ["kubeProxy", "metricsBindAddress"],
    allows: (stated) => /^(127\.0\.0\.1(:\d+)?)?$/.test(stated),
  },
];

/** The checks of files' owners and modes, which `host/os/permissions.ts` makes. */
export const FILE_CHECKS = [
  ...["1.1.11", "1.1.12", "1.1.13", "1.1.14", "1.1.15", "1.1.16", "1.1.17", "1.1.18", "1.1.19", "1.1.20", "1.1.21"],
  ...["4.1.1", "4.1.9"],
] as const;
export const CIS_CHECKS: string[] = [...new Set([...FILE_CHECKS, ...RULES.map(({ check }) => check)])];

interface Profiled {
  profile?: "cis";
  profileExceptions?: string[];
}

function rulesOf({ profile, profileExceptions = [] }: Profiled): Rule[] {
  const applies = profile === "cis" && !hasUnknown(profileExceptions);
  return applies ? RULES.filter(({ check }) => !profileExceptions.includes(check)) : [];
}

/** `UNKNOWN` if a map on the way is. */
const statedAt = (options: unknown, path: string[]): unknown =>
  path.reduce((inner, key) => (isUnknown(inner) ? inner : valueAt(inner, [key])), options);

const nested = (path: string[], value: unknown): Tree =>
  path.reduceRight((inner, key) => ({ [key]: inner }), value) as Tree;

/** The options with what the profile adds to them. Without a profile they are the same. */
export function withProfile<T extends Profiled>(options: T): T {
  if (hasUnknown([options.profile, options.profileExceptions])) {
    const touched = RULES.map(({ path: [key] }) => [key, UNKNOWN]);
    return { ...options, ...Object.fromEntries(touched) };
  }
  const added = rulesOf(options)
    .filter(({ path, value }) => value !== undefined && statedAt(options, path) === undefined)
    .map(({ path, value }) => nested(path, value));
  return added.reduce(merge, { ...options } as Tree) as T;
}

/** Where `stated` breaks the profile. It is the cluster's options, or the `kubelet` of a pool or a node. */
export function checkProfile(profiled: Profiled, stated: object = profiled): Problem[] {
  return rulesOf(profiled).flatMap(({ check, path, value, allows = is(value) }): Problem[] => {
    const found = statedAt(stated, path);
    if (found === undefined || hasUnknown(found) || allows(isTree(found) ? "" : String(found))) return [];
    return [
      { path, message: `fails check ${check} of the CIS benchmark; remove it, or add "${check}" to profileExceptions` },
    ];
  });
}

export function checkProfileInPatch(
  profiled: Profiled,
  { target, patch }: { target: string; patch: unknown },
): Problem[] {
  if (target !== "kubeletconfiguration") return [];
  if (!Array.isArray(patch))
    return checkProfile(profiled, { kubelet: patch }).map(({ path, message }) => ({
      path: ["patch", ...path.slice(1)],
      message,
    }));
  return patch.flatMap(({ path, value = null }: Tree, index) =>
    checkProfile(profiled, nested(`kubelet${path}`.split("/"), value)).map(({ message }) => ({
      path: ["patch", index],
      message,
    })),
  );
}

export function checkExceptions({ profile, profileExceptions }: Profiled): Problem[] {
  const path: Path = ["profileExceptions"];
  return profileExceptions && !profile ? [{ path, message: "can be used only with profile: cis" }] : [];
}
