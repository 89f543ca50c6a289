import { lines, type Script, sh } from "../../base";
import { MANIFESTS } from "../../files/places";
import { kubectl, listJson } from "../../kube/objects";
import { renderPoolLogin } from "../../render/pool-login";
import { listTemplates } from "../runtime/former-mirrors";
import { addonQuery } from "./addon-query";
import { MIRROR_STORAGE } from "./mirror-storage";

// What a review asks of a host beside its survey. None of it changes anything. The reviewer names a question, and the
// host has its script.

/** Prints `folder`, `file`, `socket`, `other`, `missing`, or `orphan` where the folder of `$path` is missing too. */
export const KIND_OF_PATH = sh`if [ -d "$path" ]; then found=folder; elif [ -f "$path" ]; then found='file'; elif [ -S "$path" ]; then found=socket
elif [ -e "$path" ]; then found=other; elif [ -d "$(dirname "$path")" ]; then found=missing; else found=orphan; fi
printf '%s %s\n' "$found" "$path"`;

/** Ends the answer of a command that has succeeded. */
export const COMPLETE = "complete";

function poolObjects(address: string): Script {
  const list = listJson(renderPoolLogin(""));
  const format = `jsonpath={range .items[*]}{.kind} {.metadata.namespace}{"\\n"}{end}`;
  return sh`printf %s ${list} | ${kubectl(address, 15)} get --ignore-not-found --namespace= -f - -o ${format} && echo ${COMPLETE}`;
}

export const QUERIES = {
  /** The paths that the static pods mount. */
  volumes: () =>
    sh`sed -n 's/^      path: //p' ${MANIFESTS}/*.yaml | while IFS= read -r path; do ${KIND_OF_PATH}; done`,
  templates: (address) => sh`${listTemplates(kubectl(address, 15))} && echo ${COMPLETE}`,
  pools: poolObjects,
  addons: addonQuery,
  mirror: () => MIRROR_STORAGE,
  "mirror-hashes": () => lines(MIRROR_STORAGE, sh`find blobs -name data -exec sha256sum {} +; printf '\0'`),
} satisfies Record<string, (address: string) => Script>;

export type QueryName = keyof typeof QUERIES;

/** How long an answer may take, where that is longer than for a survey. */
export const QUERY_SECONDS: Partial<Record<QueryName, number>> = { addons: 120, "mirror-hashes": 3600 };
