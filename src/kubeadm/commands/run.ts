import { lines, type Progress, type Script, sh } from "../../base";
import * as at from "../../files/places";
import { placeText } from "../../host/records";
import { runStep } from "../../host/steps";
import type { SharedSettings } from "../../render/cluster-settings";
import { PATCHES, partIds } from "../../render/kubeadm";
import type { Shell } from "../../ssh/shell";
import { keepGenerated } from "../generated";
import { kubeadmFailure } from "../health/diagnosis";
import { whileStarting } from "../health/slow-start";
import { FaultWatch } from "../health/watch";
import { writeRelease } from "../release";

export const LONG_TIMEOUT_CONFIG = `${at.RUN}/first-start.yaml`;
export const WAIVE_ETCD_FOLDER = "--ignore-preflight-errors=DirAvailable--var-lib-etcd";
/** kubeadm mistakes the `lost+found` of a disk that is mounted there for etcd's data. */
export const IF_FRESH_DISK = sh`$([ "$(ls -A ${at.ETCD_DATA} 2>/dev/null)" != lost+found ] || echo ${WAIVE_ETCD_FOLDER})`;

export async function runKubeadm(
  connection: Shell,
  title: string,
  script: Script,
  progress: Progress,
  watch?: (lastLine: string) => Promise<void>,
): Promise<void> {
  const { code, log } = await runStep(connection, title, script, progress, watch);
  if (code !== 0) throw await kubeadmFailure(connection, title, log);
}

export function watchStart(
  connection: Shell,
  { startTimeout }: SharedSettings,
  endpoint?: string,
): (lastLine: string) => Promise<void> {
  const [watch, checkProgress] = [new FaultWatch(connection), whileStarting(connection, startTimeout, endpoint)];
  return (line) => watch.check().then(() => checkProgress(line));
}

/** The mark tells our own unfinished attempt, which may be reset, from a working node, which may not. */
export function asAttempt(settings: SharedSettings, script: Script): Script {
  return lines(
    placeText(at.ATTEMPT, ""),
    sh`mkdir -p ${PATCHES}; systemctl enable --quiet ${at.KUBELET}`,
    script,
    keepGenerated(partIds(settings)),
    writeRelease(settings.kubernetesVersion),
    sh`find ${at.KUBERNETES} /var/lib/kubelet/pki ! -type l -exec sync {} +`,
    sh`rm ${at.ATTEMPT}; sync ${at.STATE}`,
  );
}
