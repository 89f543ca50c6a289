import { listed, sh } from "../../base";
import { type Notice, notice } from "../../drift";
import { probe } from "../survey/probe";
import type { Survey } from "../survey/survey";

// Whether a machine runs something older than what is installed on it.

interface RebootState {
  running?: string;
  kernels: string[];
  /** The files by which the distribution's packages ask for a reboot, and those packages. */
  flags: string[];
  packages: string[];
  /** Libraries that are gone from the disk, and that systemd or D-Bus still runs. Only a reboot safely restarts D-Bus. */
  libraries: string[];
}

export const rebootState = probe(
  "reboot",
  sh`read -r line < /proc/sys/kernel/osrelease; echo "running $line"
for file in /boot/vmlinuz-*; do [ ! -f "$file" ] || echo "kernel \${file#/boot/vmlinuz-}"; done
for file in /lib/modules/*/vmlinuz; do [ ! -f "$file" ] || { file=\${file%/*}; echo "kernel \${file##*/}"; }; done
for file in /run/reboot-required /run/reboot-needed; do [ ! -e "$file" ] || echo "flag $file"; done
[ ! -f /run/reboot-required.pkgs ] || sed 's/^/package /' /run/reboot-required.pkgs
sed -En '/[(]deleted[)]$/s|.* /(usr/)?lib.*/([^/;]+[.]so[^/;]*)(;[0-9a-f]+)? [(]deleted[)]$|library \2|p' /proc/1/maps "/proc/\${bus-0}/maps"`,
  (text): RebootState => {
    const all = (word: string): string[] => [
      ...new Set(text.split("\n").flatMap((line) => (line.startsWith(`${word} `) ? line.slice(word.length + 1) : []))),
    ];
    const [running] = all("running");
    return { running, kernels: all("kernel"), flags: all("flag"), packages: all("package"), libraries: all("library") };
  },
);

const partsOf = (release: string): string[] => release.match(/\d+|[a-z]+/gi) ?? [];
const isNumber = (part: string = ""): boolean => /^\d/.test(part);

/** As `cloud amd` or `generic`. A later kernel of another flavour, or a rescue image, is not the one that boots next. */
function flavourOf(release: string): string {
  const words = partsOf(release).filter((part) => !isNumber(part) && !/^(deb|bpo|el|fc)$/.test(part));
  return words.join(" ");
}

/** For kernels of one flavour. As in rpm, a number is later than a word: 427.13.el9 follows 427.el9. */
export function compareKernels(a: string, b: string): number {
  const [left, right] = [a, b].map((each) => partsOf(each).map((part) => (isNumber(part) ? Number(part) : -1)));
  for (let index = 0; left?.[index] !== undefined || right?.[index] !== undefined; index++) {
    const difference = (left?.[index] ?? -2) - (right?.[index] ?? -2);
    if (difference !== 0) return difference;
  }
  return 0;
}

/** Why a machine needs a reboot. Empty if it needs none. */
export function rebootReasons(survey: Pick<Survey, "section">): string[] {
  const { running, kernels, flags, packages, libraries } = rebootState.of(survey);
  const later = kernels.filter(
    (each) => running && flavourOf(each) === flavourOf(running) && compareKernels(each, running) > 0,
  );
  const newest = later.sort(compareKernels).at(-1);
  return [
    ...(newest ? [`kernel ${newest} is installed, and ${running} runs`] : []),
    ...flags.map((file) => `${file} exists${packages.length > 0 ? `, for ${listed(packages)}` : ""}`),
    ...(libraries.length > 0 ? [`systemd or D-Bus still runs the replaced ${listed(libraries)}`] : []),
  ];
}

export function noticeReboot(node: string, survey: Survey): Notice[] {
  const reasons = rebootReasons(survey);
  if (reasons.length === 0) return [];
  const [found, wanted] = [`needs a reboot: ${reasons.join("; ")}`, "after its last update"];
  return [notice({ node, target: { kind: "reboot" }, found, wanted, fix: `run \`airlock reboot ${node}\`` })];
}
