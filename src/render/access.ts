import { type Tree, traitsOf } from "../base";
import { type TextFile, textFile, yamlFile } from "../files/managed";
import { API_SERVER_FILES, API_SERVER_FOLDER } from "../files/places";
import type { AccessOptions } from "../spec/schema/access";

// The API server's authentication, authorization and admission.

const GROUP = "apiserver.config.k8s.io";
const AUTHENTICATION = `${API_SERVER_FOLDER}/authentication.yaml`;
const AUTHORIZATION = `${API_SERVER_FOLDER}/authorization.yaml`;
const ADMISSION = `${API_SERVER_FOLDER}/admission.yaml`;

type Admission = NonNullable<AccessOptions["admission"]>;

function pluginConfigurations({ podSecurity, plugins }: Admission): Record<string, Tree> {
  if (!podSecurity) return plugins;
  // Without it, neither kube-proxy nor the API's view of a static pod could be created.
  const namespaces = [...new Set(["kube-system", ...podSecurity.exemptions.namespaces])];
  const PodSecurity = {
    apiVersion: "pod-security.admission.config.k8s.io/v1",
    kind: "PodSecurityConfiguration",
    defaults: podSecurity.defaults,
    exemptions: { ...podSecurity.exemptions, namespaces },
  };
  return { PodSecurity, ...plugins };
}

export function accessFlags({ authentication, authorization, admission }: AccessOptions): Record<string, string> {
  return {
    ...(authentication && { "authentication-config": AUTHENTICATION }),
    ...(authorization && { "authorization-config": AUTHORIZATION }),
    ...(admission && {
      "admission-control-config-file": ADMISSION,
      // It replaces kubeadm's list.
      "enable-admission-plugins": [
        ...new Set(["NodeRestriction", ...admission.enable.toSorted(), ...Object.keys(admission.plugins).sort()]),
      ].join(),
      ...(admission.disable.length > 0 && { "disable-admission-plugins": admission.disable.join() }),
    }),
  };
}

export function accessFiles(options: AccessOptions, kubernetesVersion: string): TextFile[] {
  const { authentication, authorization, admission, files = [] } = options;
  const versions = traitsOf(kubernetesVersion).accessApis;
  const file = (path: string, version: string, kind: string, fields: Tree | undefined): TextFile[] =>
    fields ? [yamlFile(path, [{ apiVersion: `${GROUP}/${version}`, kind, ...fields }], { mode: "600" })] : [];
  const jwt = authentication?.jwt.map(({ issuer, ...rest }) => ({
    issuer: { ...issuer, ...(issuer.audiences.length > 1 && { audienceMatchPolicy: "MatchAny" }) },
    ...rest,
  }));
  const authorizers = authorization?.authorizers.map((each) => ({ name: each.type.toLowerCase(), ...each }));
  const plugins =
    admission &&
    Object.entries(pluginConfigurations(admission)).map(([name, configuration]) => ({ name, configuration }));
  return [
    ...file(
      AUTHENTICATION,
      versions.authentication,
      "AuthenticationConfiguration",
      authentication && { ...authentication, jwt },
    ),
    ...file(AUTHORIZATION, versions.authorization, "AuthorizationConfiguration", authorizers && { authorizers }),
    ...file(ADMISSION, "v1", "AdmissionConfiguration", plugins && { plugins }),
    ...files.map(({ name, content }) =>
      textFile(`${API_SERVER_FILES}/${name}`, content, { mode: "600", secret: true }),
    ),
  ];
}

/** Empty where none of these is stated, so that the API server of such a cluster stays as it is. */
export function statedAccess({ authentication, authorization, admission, files }: AccessOptions): unknown[] {
  const stated = { authentication, authorization, admission, files };
  return Object.values(stated).some(Boolean) ? [stated] : [];
}
