import { lines, sh } from "../../base";
import { compareFile, differs, type Finding, unwanted } from "../../drift";
import { commentOut } from "../../files/blend";
import { bytewise } from "../../files/found";
import { textFile } from "../../files/managed";
import { FSTAB, KUBELET, SWAP_MASK } from "../../files/places";
import { dropInFile } from "../../files/units";
import { isJoined } from "../membership";
import { probe } from "../survey/probe";
import type { Survey } from "../survey/survey";

const SWAP_SERVICES = ["zramswap.service", "zram-config.service", "dphys-swapfile.service"];

/** For what turns swap on outside systemd's swap units: zram-tools, dphys-swapfile, or a script. */
const GUARD = dropInFile(`${KUBELET}.d/90-airlock-swap.conf`, {
  Unit: { After: [...SWAP_SERVICES, "rc-local.service"].join(" ") },
  Service: { ExecStartPre: '-/bin/sh -c "swapoff -a"' },
});

/** The mask stays, like the comments in `fstab`: the host may have had it before. */
export const REMOVE_SWAP_GUARD = sh`rm -f ${GUARD.path}`;

/**
 * systemd finds a GPT swap partition by itself once `fstab` no longer names it, under a name that may change at each boot.
 * So the target that pulls in all swap is masked. A node that was built without that gets it on any sign of swap.
 */
function compareGuard(node: string, survey: Survey): Finding[] {
  const { files, present } = survey;
  const hasSign =
    compareSwap(node, survey).length > 0 ||
    swapAtBoot.of(survey) ||
    /^# Turned off by Airlock: .*\sswap\b/m.test(files.get(FSTAB)?.text ?? "");
  if (isJoined(survey) && !hasSign && !files.has(GUARD.path)) return [];
  const found = present.includes(SWAP_MASK) ? "masked" : "not masked";
  const repair = { run: sh`systemctl mask --quiet swap.target` };
  const target = { kind: "unit", name: "swap.target", when: "at boot" } as const;
  return [...differs({ node, target, found, wanted: "masked", repair }), ...compareFile(node, GUARD, survey)];
}

/** The kubelet does not start beside swap, unless it is told to. So swap must be off now, and after every boot. */
export function compareNoSwap(node: string, isAllowed: boolean, survey: Survey): Finding[] {
  if (!isAllowed) return [...compareGuard(node, survey), ...compareSwap(node, survey)];
  const repair = { run: lines(REMOVE_SWAP_GUARD, sh`systemctl unmask --quiet swap.target`) };
  return survey.files.has(GUARD.path) ? [unwanted(node, { kind: "file", path: GUARD.path }, repair)] : [];
}

/** The swap that is on, or that `fstab` would turn on. */
export function compareSwap(node: string, { swaps, files }: Survey): Finding[] {
  const { text = "", mode } = files.get(FSTAB) ?? {};
  const listed = text.split("\n").flatMap((line, index) => {
    const [device = "", , type, options = ""] = line.trim().split(/\s+/);
    return type === "swap" && !device.startsWith("#") && !options.split(",").includes("noauto")
      ? { device, index }
      : [];
  });
  const mended = (held: string[]): string =>
    commentOut(
      bytewise(files.get(FSTAB) ?? {}),
      listed.filter(({ device }) => !held.includes(device)).map(({ index }) => [index, index]),
    );
  const on = (name: string, repair: Finding["repair"], when?: "at boot"): Finding[] =>
    differs({ node, target: { kind: "swap", name, when }, found: "on", wanted: "off", repair });
  return [
    ...swaps.flatMap((device) =>
      on(device, { run: sh`swapoff "$(printf %b ${device.replace(/\\(?=\d{3})/g, "\\0")})"` }),
    ),
    ...listed.flatMap(({ device }) =>
      on(device, { write: textFile(FSTAB, "", { mode, encoding: "latin1" }), setting: device, mended }, "at boot"),
    ),
  ];
}

/** Whether a unit or `rc.local` would turn swap on at boot. */
export const swapAtBoot = probe(
  "swap at boot",
  sh`for link in /etc/systemd/system/*.wants/* /etc/systemd/system/*.requires/* /run/systemd/generator*/swap.target.*/*; do
  case \${link##*/} in *.swap ${SWAP_SERVICES.map((name) => sh`| ${name}`)}) echo "$link" ;; esac
done
[ ! -x /etc/rc.local ] || grep -l '^[^#]*swapon' /etc/rc.local`,
  Boolean,
);
