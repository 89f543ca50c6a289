import { fingerprint, type Tree } from "../base";
import { type TextFile, textFile, yamlFile } from "../files/managed";
import { API_SERVER_FOLDER } from "../files/places";
import type { ControlPlaneOptions, Patch } from "../spec/schema/cluster";
import { accessFiles, accessFlags, statedAccess } from "./access";
import type { ClusterSettings } from "./cluster-settings";

// The options of the four static pods.

const AUDIT_POLICY = `${API_SERVER_FOLDER}/audit.yaml`;
export const ENCRYPTION = `${API_SERVER_FOLDER}/encryption.yaml`;
export const EXTERNAL_ETCD_FOLDER = "/etc/airlock/kubeadm/etcd";
export const EXTERNAL_ETCD_FILES = {
  caFile: `${EXTERNAL_ETCD_FOLDER}/ca.crt`,
  certFile: `${EXTERNAL_ETCD_FOLDER}/client.crt`,
  keyFile: `${EXTERNAL_ETCD_FOLDER}/client.key`,
};
const AUDIT_LOGS = "/var/log/kubernetes/audit";

type Pod = ControlPlaneOptions["scheduler"];

function podFields({ extraArgs, extraVolumes }: Pod): Tree {
  const args = Object.entries(extraArgs).map(([name, value]) => ({ name, value: String(value) }));
  // kubeadm leaves a false value out of the configuration that it stores.
  const volumes = extraVolumes.map(({ readOnly, ...volume }) => ({ ...volume, ...(readOnly && { readOnly }) }));
  return { ...(args.length > 0 && { extraArgs: args }), ...(volumes.length > 0 && { extraVolumes: volumes }) };
}

const hasFiles = (options: ControlPlaneOptions["apiServer"]): boolean =>
  options.audit !== undefined || options.encryptionKeys.length + statedAccess(options).length > 0;

function apiServerFields(options: ControlPlaneOptions["apiServer"]): Tree {
  const { audit, encryptionKeys, certSANs, extraArgs, extraVolumes } = options;
  const folder = (name: string, path: string, readOnly: boolean): Pod["extraVolumes"] => [
    { name, hostPath: path, mountPath: path, readOnly, pathType: "DirectoryOrCreate" },
  ];
  const encrypts = encryptionKeys.length > 0;
  const logging = audit && {
    "audit-policy-file": AUDIT_POLICY,
    "audit-log-path": `${AUDIT_LOGS}/audit.log`,
    "audit-log-maxage": audit.maxDays,
    "audit-log-maxbackup": audit.maxFiles,
    "audit-log-maxsize": audit.maxMegabytes,
  };
  const pod = podFields({
    extraArgs: {
      ...logging,
      ...(encrypts && { "encryption-provider-config": ENCRYPTION }),
      ...accessFlags(options),
      ...extraArgs,
    },
    extraVolumes: [
      ...(hasFiles(options) ? folder("airlock", API_SERVER_FOLDER, true) : []),
      ...(audit ? folder("audit-logs", AUDIT_LOGS, false) : []),
      ...extraVolumes,
    ],
  });
  return { ...pod, ...(certSANs.length > 0 && { certSANs }) };
}

/** By static pod, the fields of kubeadm's ClusterConfiguration that the user's options give. */
export function componentFields(options: ControlPlaneOptions): Record<string, Tree> {
  const { apiServer, controllerManager, scheduler, etcd } = options;
  return {
    "kube-apiserver": apiServerFields(apiServer),
    "kube-controller-manager": podFields(controllerManager),
    "kube-scheduler": podFields(scheduler),
    etcd: podFields({ ...etcd, extraVolumes: [] }),
  };
}

export function apiServerFiles(settings: ClusterSettings): TextFile[] {
  const {
    components: { apiServer },
    externalEtcd: etcd,
    kubernetesVersion,
  } = settings;
  const { audit, encryptionKeys } = apiServer;
  const policy = { apiVersion: "audit.k8s.io/v1", kind: "Policy", ...audit?.policy };
  const keys = encryptionKeys.map(({ name, secretKey }) => ({ name, secret: secretKey }));
  // `identity` comes last, so that unencrypted Secrets stay readable.
  const resources = [{ resources: ["secrets"], providers: [{ secretbox: { keys } }, { identity: {} }] }];
  const encryption = { apiVersion: "apiserver.config.k8s.io/v1", kind: "EncryptionConfiguration", resources };
  return [
    ...(audit ? [yamlFile(AUDIT_POLICY, [policy], { mode: "600" })] : []),
    ...(keys.length > 0 ? [yamlFile(ENCRYPTION, [encryption], { mode: "600", secret: true })] : []),
    ...accessFiles(apiServer, kubernetesVersion),
    ...(etcd
      ? [
          textFile(EXTERNAL_ETCD_FILES.caFile, etcd.ca),
          textFile(EXTERNAL_ETCD_FILES.certFile, etcd.certificate),
          textFile(EXTERNAL_ETCD_FILES.keyFile, etcd.privateKey, { mode: "600", secret: true }),
        ]
      : []),
  ];
}

export const encryptionKeyId = ({ name, secretKey }: { name: string; secretKey: string }): string =>
  fingerprint([name, secretKey]);

/** A fingerprint of the files that the API server reads at startup. */
export function configMark({ components: { apiServer }, externalEtcd }: ClusterSettings): string {
  return fingerprint([
    apiServer.audit?.policy,
    apiServer.encryptionKeys,
    ...(externalEtcd ? [externalEtcd] : []),
    ...statedAccess(apiServer),
  ]);
}

/** What kubeadm has no field for: etcd's volumes, and a mark that restarts the API server when its files change. */
export function componentPatches(settings: ClusterSettings): Patch[] {
  const { components, externalEtcd } = settings;
  const { apiServer, etcd } = components;
  const mark = { metadata: { annotations: { "airlock.io/config": configMark(settings) } } };
  const volumeMounts = etcd.extraVolumes.map(({ name, mountPath, readOnly }) => ({ name, mountPath, readOnly }));
  const volumes = etcd.extraVolumes.map(({ name, hostPath: path, pathType: type }) => ({
    name,
    hostPath: { path, type },
  }));
  const patch = (target: Patch["target"], content: Tree): Patch[] => [{ target, type: "strategic", patch: content }];
  return [
    ...(hasFiles(apiServer) || externalEtcd ? patch("kube-apiserver", mark) : []),
    ...(volumes.length > 0 ? patch("etcd", { spec: { containers: [{ name: "etcd", volumeMounts }], volumes } }) : []),
  ];
}
