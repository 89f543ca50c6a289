import { X509Certificate } from "node:crypto";
import {
  type ClusterNode,
  isControlPlaneSettings,
  type SharedSettings,
  staticPodsOf,
} from "../render/cluster-settings";
import { componentFields } from "../render/control-plane";
import { clusterConfiguration } from "../render/kubeadm";
import { KUBELET_CONFIG, KUBELET_FLAGS } from "../render/runtime";
import { isAt } from "../spec/addresses";
import type { Tree } from "../spec/data";
import { podDisturbance } from "./compare";
import { type Disturbance, differs, type Finding } from "./finding";
import { yamlDocuments } from "./formats";
import { containerIn, manifestPath } from "./generated";
import { PKI } from "./places";
import { flagsOf, storedConfiguration } from "./plain-cluster";
import { compareServices, type ServiceSettings } from "./services";
import { diffSettings, flatten } from "./settings";
import type { ClusterView, Survey } from "./survey";

// What an adoption changes. A preview writes nothing, so kubeadm cannot be asked what it would generate, and these
// patterns tell what kubeadm sets by itself from what someone has added.

const USUAL_FLAG = new RegExp(
  `^(${[
    "(etcd|kubelet-client|proxy-client|requestheader|service-account|tls|cluster-signing|peer|initial|listen-(client|peer))-(?!cipher|min-version|duration).*",
    "(client-ca|root-ca|cert|key|trusted-ca)-file=.*|(auth.*-)?kubeconfig=.*|advertise-.*|service-cluster-ip-range=.*",
    "cluster-(name|cidr)=.*|name=.*|data-dir=.*|secure-port=.*|kubelet-preferred-address-types=.*|snapshot-count=10000",
    "(allow-privileged|enable-bootstrap-token-auth|allocate-node-cidrs|leader-elect|client-cert-auth|use-service-account-credentials)=true",
    "authorization-mode=Node,RBAC|enable-admission-plugins=NodeRestriction|bind-address=(127.0.0.1|::1)",
    "controllers=\\*,bootstrapsigner,tokencleaner|listen-metrics-urls=http://(127.0.0.1|\\[::1\\]):2381",
    "(experimental-)?(watch-progress-notify-interval|initial-corrupt-check)=.*|feature-gates=InitialCorruptCheck=true",
  ].join("|")})$`,
);
const USUAL_KUBELET_FLAG = /^--(container-runtime-endpoint|pod-infra-container-image|node-ip|hostname-override)=/;
const USUAL_SETTING =
  /^(apiVersion|kind|authentication|authorization|cgroupDriver|cluster(DNS|Domain|CIDR)|containerRuntimeEndpoint|healthz(Port|BindAddress)|rotateCertificates|staticPodPath|resolvConf|bindAddress|clientConnection\.kubeconfig)\b/;
const UNSET = /^"*(0s?|false|null|\{\}|\[\]|)"*$/;
const DEFAULT = "kubeadm's default";

function compareSettings(node: string, file: string, text: string, stated: Tree, disturbs: Disturbance): Finding[] {
  const [found, wanted] = [flatten(yamlDocuments(text)[0] ?? {}), flatten(stated)];
  for (const [setting, value] of found)
    if (!wanted.has(setting) && (UNSET.test(value) || USUAL_SETTING.test(setting))) found.delete(setting);
  return diffSettings(found, wanted).map(({ setting, ...values }) => ({
    ...{ node, subject: `${file} ${setting}`, ...values, disturbs },
    ...(!wanted.has(setting) && { wanted: DEFAULT }),
  }));
}

function compareNames(node: ClusterNode, endpoint: string, stated: string[], { files }: Survey): Finding[] {
  const path = `${PKI}/apiserver.crt`;
  const text = files.get(path)?.text;
  const names = [
    ...(text ? (new X509Certificate(text).subjectAltName ?? "") : "").matchAll(/(?:DNS|Address):([^,]+)/g),
  ];
  const isKept = (name: string): boolean =>
    [node.name, node.address, ...stated].includes(name) || isAt(endpoint, name) || /^kubernetes(\.|$)/.test(name);
  // The first address is that of the Service.
  const service = names.find(([whole]) => whole.startsWith("Address"));
  return names
    .filter((each) => each !== service && !isKept(each[1] ?? ""))
    .flatMap(([, name]) =>
      differs({
        node: node.name,
        subject: `${path} name ${name}`,
        found: "present",
        wanted: "absent, or in apiServer.certSANs",
      }),
    );
}

export function comparePlainNode(node: ClusterNode, settings: SharedSettings, survey: Survey): Finding[] {
  const textOf = (path: string): string => survey.files.get(path)?.text ?? "";
  const stated = Object.entries(settings.kubeletArgs).map(([name, value]) => `--${name}=${value}`);
  const kubelet = [
    ...compareSettings(node.name, KUBELET_CONFIG, textOf(KUBELET_CONFIG), settings.kubelet, "kubelet restart"),
    ...(textOf(KUBELET_FLAGS).match(/--[^\s"]+/g) ?? [])
      .filter((flag) => !USUAL_KUBELET_FLAG.test(flag) && !stated.includes(flag))
      .flatMap((found) =>
        differs({ node: node.name, subject: KUBELET_FLAGS, found, wanted: DEFAULT, disturbs: "kubelet restart" }),
      ),
  ];
  if (!isControlPlaneSettings(settings)) return kubelet;
  const pods = staticPodsOf(settings).flatMap((part) => {
    const { extraArgs = [] } = componentFields(settings.components)[part] as {
      extraArgs?: Record<"name" | "value", string>[];
    };
    const [found, wanted] = [flagsOf(survey, part), new Map(extraArgs.map(({ name, value }) => [name, value]))];
    const compare = (subject: string, is: string | undefined, should: string): Finding[] =>
      differs({
        node: node.name,
        subject: `${manifestPath(part)} ${subject}`,
        found: is,
        wanted: should,
        disturbs: podDisturbance(part),
      });
    return [
      ...compare("image", containerIn(textOf(manifestPath(part)))?.image, settings.images.targets[part]),
      ...[...new Set([...found.keys(), ...wanted.keys()])]
        .filter((name) => wanted.has(name) || !USUAL_FLAG.test(`${name}=${found.get(name)}`))
        .flatMap((name) => compare(`--${name}`, found.get(name), wanted.get(name) ?? DEFAULT)),
    ];
  });
  return [
    ...pods,
    ...compareNames(node, settings.endpoint, settings.components.apiServer.certSANs, survey),
    ...kubelet,
  ];
}

export function comparePlainServices(settings: ServiceSettings, view: ClusterView): Finding[] {
  const { name } = settings.cluster;
  const proxy = view.objects.get("ConfigMap/kube-proxy")?.data?.["config.conf"] ?? "";
  const [stored, wanted] = [storedConfiguration(view) ?? {}, clusterConfiguration(settings.cluster)].map((each) =>
    flatten(each),
  );
  const dropped = [...(stored ?? [])].filter(
    ([setting]) => /\.extra(Volumes|Envs)|\.\w+CertSANs/.test(setting) && !wanted?.has(setting),
  );
  return [
    ...compareServices(settings, view.objects).filter(
      ({ subject }) => !/ (annotation|settings|config\.conf)\b/.test(subject),
    ),
    ...compareSettings(name, "kube-system ConfigMap/kube-proxy", proxy, settings.kubeProxy, "pod restart"),
    ...dropped.flatMap(([setting, found]) =>
      differs({ node: name, subject: `kube-system ConfigMap/kubeadm-config ${setting}`, found, wanted: DEFAULT }),
    ),
  ];
}
