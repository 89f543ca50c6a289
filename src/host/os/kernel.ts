import { sh } from "../../base/shell";
import { differs, type Finding } from "../../drift/finding";
import { MODULES, SYSCTLS } from "../../render/runtime";
import type { Survey } from "../survey/survey";

/** The live values. Modules come first, since one of the sysctls exists only with its module. */
export function compareKernel(node: string, { modules, sysctls }: Survey): Finding[] {
  return [
    ...MODULES.flatMap((module) =>
      differs({
        node,
        target: { kind: "kernelModule", name: module },
        found: modules.includes(module) ? "loaded" : "not loaded",
        wanted: "loaded",
        repair: { run: sh`modprobe ${module}` },
      }),
    ),
    ...Object.entries(SYSCTLS).flatMap(([key, wanted]) =>
      differs({
        node,
        target: { kind: "sysctl", name: key },
        found: sysctls.get(key) || undefined,
        wanted,
        repair: { run: sh`echo ${wanted} > ${`/proc/sys/${key.replaceAll(".", "/")}`}` },
      }),
    ),
  ];
}
