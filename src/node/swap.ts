import { textFile } from "../render/files";
import { sh } from "../render/shell";
import { commentOut } from "./blend";
import { bytewise } from "./content";
import { differs, type Finding } from "./finding";
import { FSTAB } from "./places";
import type { Survey } from "./survey";

/** The kubelet does not start beside swap, so it must be off now and after the next boot. */
export function compareSwap(node: string, { swaps, files, units }: Survey): Finding[] {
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
  // systemd makes units for zram and for GPT swap partitions, with no line in fstab.
  const generated = [...units].filter(
    ([name, unit]) =>
      name.endsWith(".swap") && unit.wanted && unit.source !== FSTAB && !unit.enablement.startsWith("masked"),
  );
  const on = (subject: string, repair: Finding["repair"]): Finding[] =>
    differs({ node, subject, found: "on", wanted: "off", repair });
  return [
    ...swaps.flatMap((device) =>
      on(`swap ${device}`, { run: sh`swapoff "$(printf %b ${device.replace(/\\(?=\d{3})/g, "\\0")})"` }),
    ),
    ...listed.flatMap(({ device }) =>
      on(`swap ${device} at boot`, {
        write: textFile(FSTAB, "", { mode, encoding: "latin1" }),
        setting: device,
        mended,
      }),
    ),
    ...generated.flatMap(([name]) => on(`swap ${name} at boot`, { run: sh`systemctl mask --quiet -- ${name}` })),
  ];
}
