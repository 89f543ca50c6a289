import { posix } from "node:path";
import { Failure, refusing } from "../base";
import { ETCD_DATA } from "../files/places";
import { flagsOf, manifestPath, mountsOf } from "../host/survey/kubeadm-files";
import type { Survey } from "../host/survey/survey";
import { DEFAULT_ETCD_PREFIX } from "../spec/names";
import type { ControlPlaneOptions } from "../spec/schema/cluster";
import { generatedFiles } from "./generated";

// An etcd or an API server that is pointed at the wrong data starts normally, and serves an empty cluster.

/** kubeadm's name for the volume. A patch that has the same name takes its place. */
const DATA_VOLUME = "etcd-data";

type DataOptions = Pick<ControlPlaneOptions, "apiServer" | "etcd">;

interface DataPlace {
  /** Where the spec would state it. */
  key: string;
  what: string;
  usual: string;
  stated(options: DataOptions): string | undefined;
  /** As a manifest has it. */
  found(survey: Survey): string | undefined;
  fix: string;
}

const holdsData = (mountPath: string): boolean => /^(|member(\/.*)?)$/.test(posix.relative(ETCD_DATA, mountPath));
const tidy = (path: string | undefined): string | undefined => path && posix.resolve(path);
const OWN_DISK = `put it back; to give etcd a disk of its own, mount that at ${ETCD_DATA} on a new control plane`;

const ETCD_PLACES: DataPlace[] = [
  {
    key: "etcd.extraVolumes",
    what: "the host's folder for etcd's data",
    usual: ETCD_DATA,
    stated: ({ etcd }) =>
      tidy(etcd.extraVolumes.findLast(({ name, mountPath }) => name === DATA_VOLUME || holdsData(mountPath))?.hostPath),
    found: (survey) =>
      [...mountsOf(survey, "etcd")]
        .map(([at, path]) => holdsData(at) && tidy(path))
        .find((path) => path && path !== ETCD_DATA) || undefined,
    fix: OWN_DISK,
  },
  {
    key: "etcd.extraArgs.wal-dir",
    what: "the folder for etcd's write-ahead log",
    usual: `${ETCD_DATA}/member/wal`,
    stated: ({ etcd }) => tidy(etcd.extraArgs["wal-dir"]?.toString()),
    found: (survey) => tidy(flagsOf(survey, "etcd").get("wal-dir")),
    fix: OWN_DISK,
  },
];
const PREFIX: DataPlace = {
  key: "apiServer.extraArgs.etcd-prefix",
  what: "the prefix of the cluster's keys in etcd",
  usual: DEFAULT_ETCD_PREFIX,
  stated: ({ apiServer }) => tidy(apiServer.extraArgs["etcd-prefix"]?.toString().replace(/^/, "/")),
  found: (survey) => tidy(flagsOf(survey, "kube-apiserver").get("etcd-prefix")?.replace(/^/, "/")),
  fix: "put it back",
};

/** The machine as it would be with no manifest edited by hand. */
function asGenerated(survey: Survey): Survey {
  const files = new Map(survey.files);
  for (const { path, text } of generatedFiles(["etcd", "kube-apiserver"], survey))
    files.set(path, { mode: "600", owner: "root:root", text });
  return { ...survey, files };
}

/** For a control plane that is in the cluster. What a user's patch does cannot be told here, and `servesEmptyCluster` finds it. */
export function refuseOtherData(node: string, options: DataOptions, patches: unknown, survey: Survey): Failure[] {
  if (!survey.files.has(manifestPath("kube-apiserver"))) return [];
  const places = [...(survey.files.has(manifestPath("etcd")) ? ETCD_PLACES : []), PREFIX];
  return places.flatMap(({ key, what, usual, stated, found, fix }) => {
    const [now, generated] = [survey, asGenerated(survey)].map((each) => found(each) ?? usual);
    const wanted = stated(options) ?? usual;
    const mayBePatched = wanted === usual && JSON.stringify(patches).includes(now ?? usual);
    if (wanted === now || wanted === generated || mayBePatched) return [];
    return new Failure(
      `${node}: ${key} would point the cluster away from its data`,
      `${what} is ${now}, and would become ${wanted}`,
      fix,
    );
  });
}

/** A restore puts the data where kubeadm has it. */
export function refuseRestoreElsewhere(options: DataOptions): Failure[] {
  return ETCD_PLACES.filter(({ stated, usual }) => (stated(options) ?? usual) !== usual).flatMap(
    ({ key, what, usual, stated }) =>
      refusing(
        "the backup does not fit the spec",
        `${key} makes ${what} ${stated(options)}, and a restore fills ${usual}`,
        `take that out, and mount any disk of etcd's own at ${ETCD_DATA}`,
      ),
  );
}
