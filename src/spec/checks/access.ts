import { certificateIn, hasUnknown, isUnknown, traitsOf, valueAt, wordsIn } from "../../base";
import { API_SERVER_FILES } from "../../files/places";
import { nearMiss } from "../near-miss";
import { type Path, type Problem, under } from "../problems";
import type { AccessOptions } from "../schema/access";
import type { ClusterOptions } from "../schema/cluster";
import { keysIn, rule } from "./rule";

// A mistake here would otherwise show only when an API server has stopped, and fails to start again.

const ADMISSION_PLUGINS = wordsIn(`
  AlwaysAdmit AlwaysDeny AlwaysPullImages CertificateApproval CertificateSigning CertificateSubjectRestriction
  ClusterTrustBundleAttest DefaultIngressClass DefaultStorageClass DefaultTolerationSeconds DenyServiceExternalIPs
  EventRateLimit ExtendedResourceToleration ImagePolicyWebhook LimitPodHardAntiAffinityTopology LimitRanger
  MutatingAdmissionPolicy MutatingAdmissionWebhook NamespaceAutoProvision NamespaceExists NamespaceLifecycle
  NodeDeclaredFeatureValidator NodeRestriction OwnerReferencesPermissionEnforcement PersistentVolumeClaimResize
  PodGroupProtection PodNodeSelector PodResizeValidator PodSecurity PodTolerationRestriction PodTopologyLabels
  Priority ResourceQuota RuntimeClass ServiceAccount StorageObjectInUseProtection TaintNodesByCondition
  ValidatingAdmissionPolicy ValidatingAdmissionWebhook`);

type Of<K extends keyof AccessOptions> = NonNullable<AccessOptions[K]>;

const unless = (path: Path, holds: unknown, message: string): Problem[] => (holds ? [] : [{ path, message }]);
const repeats = (values: string[], index: number): boolean => values.indexOf(values[index] ?? "") < index;

function checkJwt({ issuer, claimMappings }: Of<"authentication">["jwt"][number]): Problem[] {
  const { certificateAuthority: ca, certificateAuthorityFile: file } = issuer;
  return [
    ...unless(["issuer"], !(ca && file), "give either certificateAuthority or certificateAuthorityFile"),
    ...unless(
      ["issuer", "certificateAuthority"],
      !ca || certificateIn(ca),
      "must be a certificate in PEM; for a path, use certificateAuthorityFile",
    ),
    ...(["username", "groups"] as const).flatMap((key) => {
      const { claim, expression, prefix } = claimMappings[key] ?? { expression: "none" };
      if (!claim === !expression) return unless(["claimMappings", key], false, "give either claim or expression");
      const message = claim ? 'is required with claim; write "oidc:", or "" for none' : "can be used only with claim";
      return unless(["claimMappings", key, "prefix"], !claim === (prefix === undefined), message);
    }),
  ];
}

function checkAuthentication({ jwt, anonymous }: Of<"authentication">): Problem[] {
  const urls = jwt.map(({ issuer }) => issuer.url);
  const paths = anonymous?.conditions?.map(({ path }) => path) ?? [];
  const isProbed =
    !anonymous ||
    (anonymous.enabled && (paths.length === 0 || (paths.includes("/livez") && paths.includes("/readyz"))));
  return [
    ...jwt.flatMap((each, index) =>
      under(
        ["jwt", index],
        [...checkJwt(each), ...unless(["issuer", "url"], !repeats(urls, index), "is listed twice")],
      ),
    ),
    ...unless(
      ["anonymous"],
      isProbed,
      "the kubelet checks the API server with no login, and would keep restarting it; set enabled: true, with /livez and /readyz among the conditions",
    ),
  ];
}

function checkAuthorization({ authorizers }: Of<"authorization">): Problem[] {
  const names = authorizers.map(({ name, type }) => name ?? type.toLowerCase());
  const count = (type: string): number => authorizers.filter((each) => each.type === type).length;
  return [
    ...unless(
      ["authorizers"],
      count("Node") === 1 && count("RBAC") === 1,
      "must have Node and RBAC once each, or kubelets and Airlock are locked out",
    ),
    ...authorizers.flatMap(({ type, webhook }, index) => [
      ...unless(
        ["authorizers", index, "webhook"],
        (type === "Webhook") === (webhook !== undefined),
        "is required for type Webhook, and for no other",
      ),
      ...unless(["authorizers", index, "name"], !repeats(names, index), "another authorizer has this name"),
    ]),
  ];
}

function checkPlugins({ enable, disable, podSecurity, plugins }: Of<"admission">): Problem[] {
  const on = [...enable, ...Object.keys(plugins), "NodeRestriction", ...(podSecurity ? ["PodSecurity"] : [])];
  const places = [
    ...enable.map((name, index): [Path, string] => [["enable", index], name]),
    ...disable.map((name, index): [Path, string] => [["disable", index], name]),
    ...Object.keys(plugins).map((name): [Path, string] => [["plugins", name], name]),
  ];
  return [
    // A later Kubernetes may have more plugins, so only a name that is nearly a known one is refused.
    ...places.flatMap(([path, name]) => {
      const near = nearMiss(name, ADMISSION_PLUGINS);
      return unless(path, !near || near === name, `there is no such plugin; did you mean "${near}"?`);
    }),
    ...disable.flatMap((name, index) => unless(["disable", index], !on.includes(name), `${name} is also turned on`)),
    ...unless(["plugins", "PodSecurity"], !plugins.PodSecurity, "use podSecurity"),
  ];
}

/** The flags that each key takes the place of. */
const FLAGS: [key: "authentication" | "authorization" | "admission", flags: RegExp][] = [
  ["authentication", /^(authentication-config|oidc-.*)$/],
  ["authorization", /^authorization-(config|mode|webhook-.*)$/],
  ["admission", /^(admission-control(-config-file)?|(en|dis)able-admission-plugins)$/],
];

function checkFileNames(apiServer: ClusterOptions["apiServer"]): Problem[] {
  const names = apiServer.files?.map(({ name }) => name) ?? [];
  const isMissing = (value: unknown): boolean =>
    typeof value === "string" &&
    value.startsWith(`${API_SERVER_FILES}/`) &&
    !names.includes(value.slice(API_SERVER_FILES.length + 1));
  return [
    ...names.flatMap((_, index) =>
      unless(["files", index, "name"], !repeats(names, index), "another file has this name"),
    ),
    ...(["authorization", "admission", "extraArgs"] as const)
      .flatMap((key) => keysIn(apiServer[key], [key]))
      .flatMap(([path, , value]) => unless(path, !isMissing(value), "apiServer.files has no file of that name")),
  ];
}

export function checkAccess({ apiServer }: ClusterOptions): Problem[] {
  if (isUnknown(apiServer)) return [];
  const { authentication, authorization, admission, extraArgs, files } = apiServer;
  const flags = isUnknown(extraArgs) ? [] : Object.keys(extraArgs);
  const of = <T>(key: string, value: T | undefined, check: (value: T) => Problem[]): Problem[] =>
    value === undefined || hasUnknown(value) ? [] : under([key], check(value));
  return under(
    ["apiServer"],
    [
      ...of("authentication", authentication, checkAuthentication),
      ...of("authorization", authorization, checkAuthorization),
      ...of("admission", admission, checkPlugins),
      ...(isUnknown(files) || hasUnknown(files?.map((file) => valueAt(file, ["name"]) ?? file))
        ? []
        : checkFileNames(apiServer)),
      ...FLAGS.flatMap(([key, pattern]) =>
        flags.flatMap((flag) =>
          unless(
            ["extraArgs", flag],
            !(apiServer[key] && pattern.test(flag)),
            `cannot be combined with apiServer.${key}; state it there`,
          ),
        ),
      ),
      ...rule(
        ["extraArgs", "anonymous-auth"],
        authentication,
        () =>
          authentication?.anonymous &&
          flags.includes("anonymous-auth") &&
          "cannot be combined with apiServer.authentication.anonymous",
      ),
    ],
  );
}

export function checkAccessVersion({ apiServer }: ClusterOptions, kubernetesVersion: string): Problem[] {
  const path = ["apiServer", "authentication", "anonymous"];
  const anonymous = valueAt({ apiServer }, path);
  return rule(
    path,
    kubernetesVersion,
    () => anonymous !== undefined && !traitsOf(kubernetesVersion).limitsAnonymous && "needs Kubernetes 1.32 or later",
  );
}
