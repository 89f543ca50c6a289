import { expect } from "vitest";
import { checkHosts } from "../../src/host/checks/all";
import { HOST_TOOLS, NODE_TOOLS } from "../../src/host/os/systems";
import { parseSurvey } from "../../src/host/survey/parse";
import { SURVEY_FORMAT } from "../../src/host/survey/script";
import type { Survey } from "../../src/host/survey/survey";
import { siteOf } from "../../src/preflight/site";
import { parseCluster } from "../../src/spec/checks/cluster";
import { smallCluster } from "./cluster-file";

// A host given as the survey's own sections.

export const SOUND = {
  release: "debian||12",
  kernel: "6.1.0",
  cgroups: "2",
  cpus: "2",
  memory: "4000000",
  disk: "9000000 4096",
  architecture: "x86_64",
  tools: [...HOST_TOOLS, ...NODE_TOOLS].join("\n"),
  present: "/run/systemd/system\n/etc/resolv.conf",
  addresses: "2: eth0 inet 192.0.2.11/24",
};

/** `files` has texts by their paths. */
export function surveyText({ files = {}, ...sections }: Record<string, unknown>) {
  const texts = Object.entries(files as Record<string, string>);
  const all = {
    format: `${SURVEY_FORMAT}\n`,
    ...SOUND,
    clock: Math.floor(Date.now() / 1000),
    ...sections,
    ...Object.fromEntries(texts.map(([path, text]) => [`text ${path}`, `644 root:root ${Buffer.byteLength(text)}`])),
    texts: Buffer.from(texts.map(([, text]) => text).join("")).toString("base64"),
  };
  return Object.entries(all).flat().join("\0");
}

export const surveyOf = (sections: Record<string, unknown>) => parseSurvey(surveyText(sections)) as Survey;

/** The files that make a host a node. */
export const JOINED = { "/etc/kubernetes/kubelet.conf": "" };

/** What the host checks find on a cluster of one such host. `plan` has the images of its add-ons. */
export function checked(sections: object, changes: object = {}, plan: { source: string }[] = []) {
  const site = siteOf(parseCluster({ ...smallCluster, workers: [], ...changes }).value, () => [], plan);
  const seen = site.hosts.map((host) => ({ ...host, survey: surveyOf({ ...sections }) }));
  return { seen, unseen: [], problems: checkHosts(site, seen), kubernetesVersion: site.kubernetesVersion };
}

export const problems = (...given: Parameters<typeof checked>) =>
  checked(...given).problems.map(({ check, cause, fix }) => `${check}: ${cause}; ${fix}`);

export const only = (pattern: RegExp) => [expect.stringMatching(pattern)];
