import { Failure, formatBytes, pathExists, sh } from "../../base";
import { LAST_BACKUP_RECORD } from "../../files/places";
import { isJoined } from "../../host/membership";
import { writeRecord } from "../../host/records";
import { readStamp } from "../../host/stamp";
import { hasEtcd } from "../../host/survey/kubeadm-files";
import { takeBackup } from "../../kubeadm/etcd/backup";
import { describeBackup } from "../../kubeadm/etcd/backup-format";
import { controlPlaneHosts } from "../../preflight/site";
import { Run } from "../../run/run";
import { type SurveyedHost, surveyAll } from "../../run/surveys";
import { failingAsCommand } from "../interruptible";
import { loadWithLogins } from "../logins";
import { note, print, steps } from "../terminal";
import { supplyUnlessServing } from "./etcd-binaries";
import { type EncryptionFlags, encrypter, writeBackup } from "./file";
import { filesOf } from "./source";

/** A control plane whose API server answers has a quorum, and so the latest data. */
export function bestOf(holders: SurveyedHost[]): SurveyedHost | undefined {
  const runsEtcd = ({ survey }: SurveyedHost): unknown => survey.staticPods.get("etcd")?.command;
  return holders.find(({ survey }) => survey.cluster) ?? holders.find(runsEtcd) ?? holders[0];
}

/** Why a machine that the spec lists as a control plane holds nothing of this cluster's to back up. */
function unfitFor(name: string, { survey }: SurveyedHost): string | undefined {
  const { cluster = name, role } = readStamp(survey, "member") ?? {};
  if (!isJoined(survey)) return "has not joined a cluster";
  if (cluster !== name) return `belongs to the cluster ${cluster}`;
  return role === "worker" ? "is a worker" : undefined;
}

export function choose(name: string, seen: SurveyedHost[], unseen: Failure[]): SurveyedHost {
  const best = bestOf(seen.filter((each) => !unfitFor(name, each)));
  if (!best)
    throw new Failure(
      `no control plane of ${name} can be backed up`,
      [
        ...unseen.map(({ what, reason }) => `${what}: ${reason}`),
        ...seen.map((each) => `${each.host.name}: the machine at ${each.host.address} ${unfitFor(name, each)}`),
      ].join("\n"),
      unseen[0]?.fix ??
        "check name and controlPlanes in the spec; if the cluster is not built yet, run pulumi up first",
    );
  if (!best.survey.cluster) note(`No API server answers, so the data of ${best.host.name} may lack the last writes.`);
  return best;
}

export async function backup(file: string, flags: EncryptionFlags & { out: string }): Promise<void> {
  const { out } = flags;
  const spec = loadWithLogins(file);
  if (pathExists(out))
    throw new Failure(`${out} exists`, "a backup never overwrites a file", "name a file that does not exist yet");
  const seal = await encrypter(flags);
  const work = async (run: Run): Promise<void> => {
    const hosts = controlPlaneHosts(spec);
    const { seen, unseen } = await surveyAll(hosts, run.firstObserver().survey);
    const { host, survey } = choose(spec.name, seen, unseen);
    const connection = run.connect(host);
    const supply = supplyUnlessServing(spec, { host, survey }, connection);
    const { folder, manifest } = await takeBackup(
      connection,
      survey,
      { occasion: "backup", supply, mayBeUnverified: true },
      steps,
    );
    try {
      const files = await filesOf(connection, folder);
      await writeBackup(out, seal, async (add) => {
        for (const { name, size, open } of files) await add({ name, size, mode: 0o600 }, open());
      });
      await connection.run(
        "note the time of the backup",
        writeRecord(LAST_BACKUP_RECORD, { takenAt: manifest.takenAt }),
      );
      const size = formatBytes(files.reduce((sum, each) => sum + each.size, 0));
      const what = hasEtcd(survey) ? `etcd (${size}) and the keys` : "the keys alone, as etcd is external";
      const care = seal
        ? "It is encrypted."
        : "It is not encrypted, and gives full access to the cluster: keep it safe.";
      print(`Wrote ${out} from ${host.name}: ${what}. ${care}\n${describeBackup(manifest)}`.trim());
    } finally {
      await connection.attempt(sh`rm -rf ${folder}`).catch(() => {});
    }
  };
  await failingAsCommand(Run.during({}, work));
}
