import { canonical, certificateIn, isAt, type Tree } from "../../base";
import { type Disruption, differs, type Finding, finding, podDisruption, type Target } from "../../drift";
import { diffSettings } from "../../files/diff";
import { yamlDocuments } from "../../files/formats";
import { KUBELET_CONFIG, KUBELET_FLAGS, PKI } from "../../files/places";
import { flatten } from "../../files/settings";
import { containerIn, flagsOf, manifestPath, mountsOf } from "../../host/survey/kubeadm-files";
import type { Survey } from "../../host/survey/survey";
import type { ClusterView } from "../../kube/cluster-view";
import {
  type ClusterNode,
  isControlPlaneSettings,
  type SharedSettings,
  staticPodsOf,
} from "../../render/cluster-settings";
import { componentFields } from "../../render/control-plane";
import { clusterConfiguration } from "../../render/kubeadm";
import { compareServices, type ServiceSettings } from "../services/compare";
import { flagsStated } from "../stated-settings";
import { USUAL_FLAG, USUAL_KUBELET_FLAG, USUAL_MOUNT, USUAL_SETTING } from "../usual-settings";
import { storedConfiguration } from "./refusals";

// What an adoption changes. A preview writes nothing, so kubeadm cannot be asked what it would generate, and these
// patterns tell what kubeadm sets by itself from what someone has added.

const UNSET = /^"*(0s?|false|null|\{\}|\[\]|)"*$/;
const DEFAULT = "kubeadm's default";

function compareSettings(
  node: string,
  place: Extract<Target, { setting?: string }>,
  text: string,
  stated: Tree,
  disturbs: Disruption,
): Finding[] {
  const [found, wanted] = [flatten(yamlDocuments(text)[0] ?? {}), flatten(stated)];
  for (const [setting, value] of found)
    if (!wanted.has(setting) && (UNSET.test(value) || USUAL_SETTING.test(`${setting}=${value.replaceAll('"', "")}`)))
      found.delete(setting);
  return diffSettings(found, wanted).map(({ setting, ...values }) =>
    finding({
      ...{ node, target: { ...place, setting }, ...values, disturbs },
      ...(!wanted.has(setting) && { wanted: DEFAULT }),
    }),
  );
}

export function compareNames(node: ClusterNode, endpoint: string, stated: string[], { files }: Survey): Finding[] {
  const path = `${PKI}/apiserver.crt`;
  const listed = certificateIn(files.get(path)?.text ?? "")?.subjectAltName ?? "";
  const names = [...listed.matchAll(/(?:DNS|Address):([^,]+)/g)].map(
    ([whole, name = ""]) => [whole, canonical(name)] as const,
  );
  const kept = [node.name, node.address, ...stated].map(canonical);
  const isKept = (name: string): boolean =>
    kept.includes(name) || isAt(endpoint, name) || /^kubernetes(\.|$)/.test(name);
  // The first address is that of the Service.
  const service = names.find(([whole]) => whole.startsWith("Address"));
  return names
    .filter((each) => each !== service && !isKept(each[1]))
    .flatMap(([, name]) =>
      differs({
        node: node.name,
        target: { kind: "file", path, setting: `name ${name}` },
        found: "present",
        wanted: "absent, or in apiServer.certSANs",
      }),
    );
}

export function compareUnmanagedNode(node: ClusterNode, settings: SharedSettings, survey: Survey): Finding[] {
  const textOf = (path: string): string => survey.files.get(path)?.text ?? "";
  const stated = Object.entries(settings.kubeletArgs).map(([name, value]) => `--${name}=${value}`);
  const config = { kind: "file", path: KUBELET_CONFIG } as const;
  const kubelet = [
    ...compareSettings(node.name, config, textOf(KUBELET_CONFIG), settings.kubelet, "kubelet restart"),
    ...(textOf(KUBELET_FLAGS).match(/--[^\s"]+/g) ?? [])
      .filter((flag) => !USUAL_KUBELET_FLAG.test(flag) && !stated.includes(flag))
      .flatMap((found) =>
        differs({
          node: node.name,
          target: { kind: "file", path: KUBELET_FLAGS },
          found,
          wanted: DEFAULT,
          disturbs: "kubelet restart",
        }),
      ),
  ];
  if (!isControlPlaneSettings(settings)) return kubelet;
  const pods = staticPodsOf(settings).flatMap((part) => {
    const [found, wanted] = [flagsOf(survey, part), flagsStated(componentFields(settings.components)[part])];
    const compare = (setting: string, is: string | undefined, should: string): Finding[] =>
      differs({
        node: node.name,
        target: { kind: "file", path: manifestPath(part), setting },
        found: is,
        wanted: should,
        disturbs: podDisruption(part),
      });
    return [
      ...compare("image", containerIn(textOf(manifestPath(part)))?.image, settings.images.targets[part]),
      ...[...mountsOf(survey, part)]
        .filter(
          ([at]) =>
            !USUAL_MOUNT.test(at) && !JSON.stringify([settings.components, settings.patches]).includes(`"${at}"`),
        )
        .flatMap(([at, path]) => compare(`volume at ${at}`, path, "absent")),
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

export function compareUnmanagedServices(settings: ServiceSettings, view: ClusterView): Finding[] {
  const { name } = settings.cluster;
  const proxyConfig = { kind: "systemObject", name: "ConfigMap/kube-proxy" } as const;
  const proxy = view.objects.get(proxyConfig.name)?.data?.["config.conf"] ?? "";
  const stored = flatten(storedConfiguration(view) ?? {});
  const wanted = flatten(clusterConfiguration(settings.cluster));
  const dropped = [...stored].filter(
    ([setting]) => /\.extra(Volumes|Envs)|\.\w+CertSANs/.test(setting) && !wanted.has(setting),
  );
  return [
    ...compareServices(settings, view.objects).filter(
      ({ target }) =>
        target.kind !== "systemObject" || !/^(annotation|settings|config\.conf)\b/.test(target.setting ?? ""),
    ),
    ...compareSettings(name, proxyConfig, proxy, settings.kubeProxy, "pod restart"),
    ...dropped.flatMap(([setting, found]) =>
      differs({
        node: name,
        target: { kind: "systemObject", name: "ConfigMap/kubeadm-config", setting },
        found,
        wanted: DEFAULT,
      }),
    ),
  ];
}
