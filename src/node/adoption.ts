import { CONTAINERD, CONTAINERD_CONFIG, containerdDropIn } from "../render/containerd";
import type { RuntimeSettings } from "../render/runtime";
import { KUBELET } from "../render/runtime";
import { type Script, sh } from "../render/shell";
import { Failure } from "../spec/failure";
import { GENERATIONS } from "./places";
import { settingsOf } from "./settings";
import { membershipOf, readStamp } from "./stamp";
import type { Survey } from "./survey";

// A containerd that the machine had before Airlock came.

const ORIGINAL = `${GENERATIONS}/original`;

export const KEEP_ORIGINAL = sh`[ -d ${ORIGINAL} ] || { mkdir -p ${ORIGINAL}; [ ! -f ${CONTAINERD_CONFIG} ] || cp -p ${CONTAINERD_CONFIG} ${ORIGINAL}/; }`;

/** Comes after Airlock's own files have gone. */
export const RESTORE_ORIGINAL: Script = sh`[ ! -f ${ORIGINAL}/config.toml ] || cp -p ${ORIGINAL}/config.toml ${CONTAINERD_CONFIG}
systemctl try-restart ${CONTAINERD}`;

function configProblems(version: string, text: string): [cause: string, fix: string][] {
  let settings: Map<string, string>;
  try {
    settings = settingsOf("toml", text);
  } catch {
    return [[`${CONTAINERD_CONFIG} is not valid TOML`, "correct it"]];
  }
  const [has, needs] = [settings.get("version") ?? "1", version.startsWith("1.") ? "2" : "3"];
  const keys = [...settings.keys()];
  const problems: [string, string][] = [];
  if (has !== needs && keys.some((key) => key.startsWith("plugins.")))
    problems.push([
      `${CONTAINERD_CONFIG} is of version ${has}, and its settings would be lost in version ${needs}`,
      needs === "3" && has < needs
        ? "replace it with the output of `containerd config migrate`"
        : `rewrite it in version ${needs}`,
    ]);
  const mirror = keys.find((key) => /\.registry\.mirrors\./.test(key));
  if (mirror)
    problems.push([
      `${mirror} cannot stand beside a folder of hosts`,
      "move it to /etc/containerd/certs.d/REGISTRY/hosts.toml",
    ]);
  return problems;
}

/** Whether the machine's runtime is what the spec says of it. */
export function runtimeProblems(
  { adopted, containerdVersion }: Pick<RuntimeSettings, "adopted" | "containerdVersion">,
  survey: Survey,
): [cause: string, fix: string][] {
  const isNew = !readStamp(survey, "runtime");
  const { ownContainerd } = survey.facts;
  if (!adopted && !isNew)
    return ownContainerd && survey.files.has(containerdDropIn().path)
      ? [["its containerd is its own", "set runtime.source: host"]]
      : [];
  const strangers = [
    ...(adopted ? [KUBELET] : [CONTAINERD, KUBELET]).filter((unit) => survey.units.get(unit)?.exists),
    ...(!adopted && survey.files.has(CONTAINERD_CONFIG) ? [CONTAINERD_CONFIG] : []),
    ...(membershipOf(survey) === "empty" ? [] : ["files of a cluster in /etc/kubernetes or /var/lib/etcd"]),
  ];
  if (isNew && strangers.length > 0)
    return [
      [
        `it has ${strangers.join(", ")}, which Airlock did not install`,
        "check the address, or remove those; for a containerd, set runtime.source: host",
      ],
    ];
  if (!adopted) return [];
  if (!ownContainerd) return [["it has no containerd of its own", "install one, or set runtime.source: bundle"]];
  const minor = (version: string): string => version.split(".").slice(0, 2).join(".");
  if (minor(ownContainerd) !== minor(containerdVersion))
    return [[`its containerd is ${ownContainerd}, and the spec says ${containerdVersion}`, "correct runtime.version"]];
  return isNew ? configProblems(containerdVersion, survey.files.get(CONTAINERD_CONFIG)?.text ?? "") : [];
}

export function refuseRuntime(
  name: string,
  settings: Pick<RuntimeSettings, "adopted" | "containerdVersion">,
  survey: Survey,
): Failure[] {
  return runtimeProblems(settings, survey).map(
    ([cause, fix]) => new Failure(`${name}: Airlock cannot set up its runtime`, cause, fix),
  );
}
