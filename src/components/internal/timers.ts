import { fieldOf, ifKnown } from "../../base";
import type { ClusterSettings } from "../../render/cluster-settings";
import { type BackupSettings, maxAgeHoursOf, type TimerSettings, timerRenewalDays } from "../../render/timers";
import { fixedIn } from "../../resources/member/fixed-settings";
import { DEFAULT_ETCD_PREFIX } from "../../spec/names";
import type { BackupsSpec } from "../../spec/schema/backups";
import type { ClusterOptions, SshOptions } from "../../spec/schema/cluster";
import type { Host } from "../../ssh/host";
import { hostFor } from "./settings";

type Settings = Omit<TimerSettings, "identity" | "controlPlanes">;

/** systemd takes its words in any letter case, but a diff would not. */
const spelled = (schedule: string): string => (/^[a-z]+ly$/i.test(schedule) ? schedule.toLowerCase() : schedule);

function backupSettings(
  { schedule, keep, recipients, maxAgeHours, copyTo }: BackupsSpec,
  ssh?: SshOptions,
): BackupSettings {
  return {
    ...{ schedule: spelled(schedule), keep, recipients, maxAgeHours: maxAgeHours ?? maxAgeHoursOf(schedule) },
    copyTo: copyTo && { address: copyTo.address, folder: copyTo.folder, port: copyTo.ssh?.port ?? ssh?.port ?? 22 },
  };
}

/** Undefined if the spec asks for no timer. `ssh` are the shared settings. */
export function timersFor(
  { backups, certificates, etcd }: ClusterOptions,
  settings: ClusterSettings,
  ssh?: SshOptions,
): { settings: Settings; receiver?: Host } | undefined {
  const [autoRenew, defragment] = [fieldOf(certificates, "autoRenew"), fieldOf(etcd, "defragment")];
  if (!backups && !autoRenew && !defragment) return undefined;
  const { name, endpoint, network, externalEtcd, components } = settings;
  const flags = fieldOf(components.apiServer, "extraArgs");
  const copyTo = backups && fieldOf(backups, "copyTo");
  return {
    settings: {
      cluster: name,
      fixed: ifKnown([name, endpoint, network, externalEtcd], () => fixedIn(settings)),
      etcdPrefix: externalEtcd ? undefined : ifKnown(flags, () => String(flags["etcd-prefix"] ?? DEFAULT_ETCD_PREFIX)),
      backups: backups && ifKnown([backups, ssh && fieldOf(ssh, "port")], () => backupSettings(backups, ssh)),
      renewWithinDays: autoRenew
        ? ifKnown(certificates, () => timerRenewalDays(certificates.renewWithinDays, certificates.days))
        : undefined,
      defragment: defragment && ifKnown(defragment, () => spelled(defragment)),
    },
    receiver: copyTo && hostFor("backups.copyTo", fieldOf(copyTo, "address"), ssh, fieldOf(copyTo, "ssh")),
  };
}
