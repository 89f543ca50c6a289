import { z } from "zod";
import { Failure, jsonIn, minorOf, refusing, requireFormat, valueAt } from "../../base";
import { isJoined, membershipOf } from "../../host/membership";
import { readStamp } from "../../host/stamp";
import { identityOf } from "../../host/survey/kubeadm-files";
import { flagsIn } from "../../host/survey/static-pods";
import type { Survey } from "../../host/survey/survey";
import { refuseRestoreElsewhere } from "../../kubeadm/cluster-data";
import { BACKUP_FORMAT, type BackupManifest, refuseBackupKeys } from "../../kubeadm/etcd/backup-format";
import { METHODS, type Method } from "../../kubeadm/etcd/snapshot";
import type { SurveyedHost } from "../../run/surveys";
import type { ClusterSpec } from "../../spec/schema/cluster";

const manifestSchema = z.object({
  takenAt: z.string(),
  identity: z.string(),
  kubernetesVersion: z.string().optional(),
  fixed: z.record(z.string(), z.unknown()),
  hasEtcd: z.boolean(),
  encryptionKeys: z.record(z.string(), z.string()),
  method: z
    .enum(Object.keys(METHODS) as Method[])
    .optional()
    .catch(undefined),
  contents: z.object({ keys: z.number(), uid: z.string().optional() }).optional(),
});

export function parseManifest(text: string, from: string): BackupManifest {
  const manifest = jsonIn(text);
  if (manifest !== undefined) requireFormat(`the backup ${from}`, valueAt(manifest, ["format"]), BACKUP_FORMAT);
  const { data } = manifestSchema.safeParse(manifest);
  if (data) return data;
  throw new Failure(`cannot read the backup ${from}`, "its backup.json is missing or invalid", "use another backup");
}

/** The endpoint may differ, and so may the machines. */
export function refuseBackup(
  spec: ClusterSpec,
  { fixed, kubernetesVersion, encryptionKeys, hasEtcd }: BackupManifest,
): Failure[] {
  const refusal = (cause: string, fix: string): Failure => new Failure("the backup does not fit the spec", cause, fix);
  const stated = { ...spec, etcd: spec.externalEtcd ? "external" : "stacked" };
  return [
    ...Object.entries(fixed)
      .map(([key, was]) => [key, was, valueAt(stated, key.split("."))])
      .filter(([key, was, is]) => key !== "endpoint" && was !== is)
      .map(([key, was, is]) =>
        refusal(`its ${key} is ${was}, and the spec's is ${is}`, "correct the spec, or name another backup"),
      ),
    ...(kubernetesVersion && minorOf(kubernetesVersion) !== minorOf(spec.kubernetesVersion)
      ? [
          refusal(
            `it was taken on Kubernetes ${kubernetesVersion}, and the spec says ${spec.kubernetesVersion}`,
            "restore with that version's spec, lock and bundle, and upgrade afterwards",
          ),
        ]
      : []),
    ...refuseBackupKeys(encryptionKeys, spec.apiServer.encryptionKeys),
    ...(hasEtcd ? refuseRestoreElsewhere(spec) : []),
  ];
}

/** A restore resets only machines of this cluster. */
export function refuseOtherCluster(
  name: string,
  { identity }: BackupManifest,
  { host, survey }: SurveyedHost,
): Failure[] {
  const cluster = readStamp(survey, "member")?.cluster;
  if (membershipOf(survey) === "empty" || cluster === name || (!cluster && identityOf(survey) === identity)) return [];
  const cause = cluster
    ? `it is in the cluster ${cluster}`
    : "it holds Kubernetes files that Airlock cannot account for";
  return refusing(`${host.name}: cannot restore onto this machine`, cause, "check the address, or empty the machine");
}

/** Under `strict`, `pulumi up` would stop at its first check, with the control planes already reset. */
export function refuseUnchecked({ strict }: ClusterSpec, unseen: Failure[]): Failure[] {
  return (strict ? unseen : []).flatMap(({ what, reason }) =>
    refusing(
      `${what}, so nothing was changed`,
      `strict is set, so pulumi up would stop there: ${reason}`,
      "bring that machine back, or set strict: false for the restore",
    ),
  );
}

/** Whether a worker must be reset, because it has another CA or endpoint. */
export function isStranded(endpoint: string, { identity }: BackupManifest, { survey }: SurveyedHost): boolean {
  const known = readStamp(survey, "member")?.fixed?.endpoint ?? endpoint;
  return isJoined(survey) && (identityOf(survey) !== identity || known !== endpoint);
}

const SECTIONS = {
  "kube-apiserver": "apiServer",
  "kube-controller-manager": "controllerManager",
  "kube-scheduler": "scheduler",
  etcd: "etcd",
} as const;

/** The spec's flags that none of the running static pods has. A pod that runs on no node is skipped. */
export function untriedFlags(spec: ClusterSpec, surveys: Survey[]): string[] {
  return Object.entries(SECTIONS).flatMap(([pod, section]) => {
    const commands = surveys.map(({ staticPods }) => staticPods.get(pod)?.command);
    const running = commands.flatMap((command) => (command ? [flagsIn(command)] : []));
    return Object.entries(spec[section].extraArgs)
      .filter(([name, value]) => running.length > 0 && !running.some((flags) => flags.get(name) === String(value)))
      .map(([name]) => `${section}.extraArgs.${name}`);
  });
}

/** A snapshot fits only a spec of its own minor version, so undoing a restore across versions takes one step more. */
export function undoCommand(command: string, takenOn: string | undefined, wanted: string): string {
  if (!takenOn || minorOf(takenOn) === minorOf(wanted)) return command;
  return `${command}\nBefore you do, set kubernetesVersion back to ${takenOn}, and put that version's lock file and bundle back.`;
}
