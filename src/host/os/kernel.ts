import { sh } from "../../base";
import { differs, type Finding } from "../../drift";
import { sysctlPath } from "../../files/places";
import { MODULES, SYSCTLS } from "../../render/runtime";
import type { Survey } from "../survey/survey";

/** The live values. Modules come first, since one of the sysctls exists only with its module. */
export function compareKernel(node: string, survey: Survey): Finding[] {
  const modules = MODULES.flatMap((name) => {
    const [found, repair] = [survey.modules.includes(name) ? "loaded" : "not loaded", { run: sh`modprobe ${name}` }];
    return differs({ node, target: { kind: "kernelModule", name }, found, wanted: "loaded", repair });
  });
  const sysctls = Object.entries(SYSCTLS).flatMap(([name, wanted]) => {
    const [found, repair] = [survey.sysctls.get(name) || undefined, { run: sh`echo ${wanted} > ${sysctlPath(name)}` }];
    return differs({ node, target: { kind: "sysctl", name }, found, wanted, repair });
  });
  return [...modules, ...sysctls];
}
