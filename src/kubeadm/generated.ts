import { hexOf, lines, type Script, sh, sha256 } from "../base";
import { differs, type Finding, finding, podDisruption } from "../drift";
import { type Difference, diffText } from "../files/diff";
import { parsed } from "../files/found";
import type { TextFile } from "../files/managed";
import * as at from "../files/places";
import { placeText, readRecord, writeRecord } from "../host/records";
import { containerIn, copyOf, KUBELET_PART, manifestOn, manifestPath } from "../host/survey/kubeadm-files";
import type { Survey } from "../host/survey/survey";
import type { SharedSettings } from "../render/cluster-settings";
import { type KubeadmPart, partIds } from "../render/kubeadm";
import { isKnockOn } from "./health/watch";
import { diffCommand, diffKubelet, diffStaticPod } from "./stated-settings";

// kubeadm, not Airlock, writes the static pods and the kubelet's files. A copy that is taken right after
// is what they are later compared with and restored from.

const pathsOf = (part: KubeadmPart): string[] =>
  part === KUBELET_PART ? [at.KUBELET_CONFIG, at.KUBELET_FLAGS, at.KUBELET_KUBECONFIG] : [manifestPath(part)];
const recordOf = (part: KubeadmPart): string => `${at.GENERATED}/${part}/record.json`;
const sumsOf = (part: KubeadmPart): string => `${at.GENERATED}/${part}/SHA256SUMS`;

export function keepGenerated(parts: [KubeadmPart, string][]): Script {
  return lines(
    parts.map(([part, id]) =>
      lines(
        sh`mkdir -p ${`${at.GENERATED}/${part}`}`,
        pathsOf(part).map((path) => sh`cp -p ${path} ${copyOf(part, path)}; sync ${path} ${copyOf(part, path)}`),
        sh`sha256sum ${pathsOf(part).map((path) => copyOf(part, path))} > ${sumsOf(part)}; sync ${sumsOf(part)}`,
        writeRecord(recordOf(part), { id }),
      ),
    ),
  );
}

function generatedId(part: KubeadmPart, survey: Survey): string | undefined {
  const whole = pathsOf(part).every((path) => copyAt(part, path, survey));
  return whole ? readRecord<{ id: string }>(survey, recordOf(part))?.id : undefined;
}

/** A record says what a part was meant to be generated from. This finds where the copy shows otherwise. */
function contradictions(part: KubeadmPart, settings: SharedSettings, { files }: Survey): Difference[] {
  const [path = ""] = pathsOf(part);
  const text = files.get(copyOf(part, path))?.text ?? "";
  const isAsGenerated = files.get(sumsOf(part))?.text?.includes(hexOf(sha256(text))) === true;
  return part === KUBELET_PART
    ? diffKubelet(text, settings)
    : diffStaticPod(part, containerIn(text), settings, isAsGenerated);
}

/** The parts that were generated from other settings than these. */
export function outdatedParts(settings: SharedSettings, survey: Survey): [KubeadmPart, string][] {
  return partIds(settings).filter(
    ([part, id]) => generatedId(part, survey) !== id || contradictions(part, settings, survey).length > 0,
  );
}

/** It prints no id, since a secret among the settings could be guessed from one. */
export function compareGenerated(node: string, settings: SharedSettings, survey: Survey): Finding[] {
  return outdatedParts(settings, survey).flatMap(([part, id]) => {
    const base = {
      node,
      essential: true,
      disturbs: part === KUBELET_PART ? "kubelet restart" : podDisruption(part),
    } as const;
    const found = generatedId(part, survey);
    if (found !== id)
      return finding({
        ...base,
        target: { kind: "kubeadmSettings", name: part },
        found: found && "earlier ones",
        wanted: "the spec's",
      });
    const [path = ""] = pathsOf(part);
    return contradictions(part, settings, survey).map(({ setting, ...values }) =>
      finding({ ...base, ...values, target: { kind: "file", path, setting, as: "generated" } }),
    );
  });
}

export function notRunning(node: string, name: KubeadmPart): Finding {
  return finding({
    node,
    target: { kind: "staticPod", name },
    found: "not running",
    wanted: "running",
    disturbs: podDisruption(name),
  });
}

/** The static pods as they run, where their manifests are in order. */
export function compareStaticPods(node: string, parts: KubeadmPart[], survey: Survey): Finding[] {
  return parts.flatMap((part): Finding[] => {
    const [pod, text] = [survey.staticPods.get(part), manifestOn(survey, part)];
    const copy = copyAt(part, manifestPath(part), survey);
    if (!pod || !text || !copy || diffText("yaml", text, copy.text).length > 0) return [];
    const base = { node, disturbs: podDisruption(part) };
    // These two exit whenever the API has been away, and are started again.
    const isTransient = part !== "etcd" && part !== "kube-apiserver" && isKnockOn(pod.lastLines);
    if (!pod.command) return isTransient ? [] : [notRunning(node, part)];
    return diffCommand(pod.command, containerIn(text)).map(({ setting, ...values }) =>
      finding({ ...base, ...values, target: { kind: "file", path: manifestPath(part), setting, as: "running" } }),
    );
  });
}

/** A copy that is damaged counts as none, so that the part is generated again. */
function copyAt(part: KubeadmPart, path: string, survey: Survey): TextFile | undefined {
  const { mode, text } = survey.files.get(copyOf(part, path)) ?? {};
  if (!mode || !text) return undefined;
  const restarts = part === KUBELET_PART ? [at.KUBELET] : [];
  const file: TextFile = { path, mode, text, format: path === at.KUBELET_FLAGS ? "flags" : "yaml", restarts };
  return text === survey.files.get(path)?.text || parsed(file, text) ? file : undefined;
}

/** The files as kubeadm left them. */
export function generatedFiles(parts: KubeadmPart[], survey: Survey): TextFile[] {
  return parts.flatMap((part) => pathsOf(part).flatMap((path) => copyAt(part, path, survey) ?? []));
}

/** Changes the image of a static pod and of its copy, which then counts as made from other settings than any spec's. */
export function changeImage(part: KubeadmPart, from: string, to: string, { files }: Survey): Script {
  const [path, copy] = [manifestPath(part), copyOf(part, manifestPath(part))];
  const change = (file: string): Script => {
    const { text = "", mode } = files.get(file) ?? {};
    const changed = text.replaceAll(from, () => to);
    return placeText(file, changed, mode);
  };
  return lines(files.has(copy) && [writeRecord(recordOf(part), { id: to }), change(copy)], change(path));
}

/** The kubelet reads every file in its folder, so a backup copy there competes with the manifest. */
export function compareStrayManifests(node: string, parts: KubeadmPart[], { files }: Survey): Finding[] {
  return [...files].flatMap(([path, { text = "" }]) => {
    if (!path.startsWith(`${at.MANIFESTS}/`) || parts.some((part) => manifestPath(part) === path)) return [];
    const part = parts.find((name) => new RegExp(`^ {0,2}name: ["']?${name}["']?\\s*$`, "m").test(text));
    if (!part) return [];
    // After two files have named one pod, the kubelet can be stuck on that pod until it is restarted.
    const repair = { run: sh`set_aside ${path}; rm -f ${path}`, restart: [at.KUBELET] };
    return differs({
      node,
      target: { kind: "file", path },
      found: `a second ${part}`,
      wanted: "absent",
      disturbs: podDisruption(part),
      repair,
    });
  });
}
