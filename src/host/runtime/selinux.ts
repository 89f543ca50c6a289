import { sh } from "../../base";
import { differs, type Finding } from "../../drift";
import { HAS_POLICY_MODULE, POLICY_MODULE } from "../../render/selinux";
import { selinuxState } from "../os/selinux";
import type { Survey } from "../survey/survey";
import { usesSelinux } from "./generation";

export function comparePolicyModule(node: string, survey: Survey): Finding[] {
  if (!selinuxState.of(survey)?.confinesRuntime || !usesSelinux(survey)) return [];
  // semodule names a module after its file, and may read few folders.
  const repair = {
    run: sh`folder=$(mktemp -d -p /tmp); printf %s ${POLICY_MODULE} > "$folder/airlock.cil"; semodule -i "$folder/airlock.cil"; rm -r "$folder"
${HAS_POLICY_MODULE} || { echo "semodule has installed the module airlock, but the loaded policy lacks it" >&2; exit 1; }`,
  };
  return differs({ node, target: { kind: "selinuxModule", name: "airlock" }, wanted: "loaded", repair });
}

export const REMOVE_POLICY_MODULE = sh`for module in /var/lib/selinux/*/active/modules/400/airlock; do [ ! -d "$module" ] || semodule -r airlock; done`;
