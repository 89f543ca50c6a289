import { Failure, lines, type Script, sh } from "../../base";
import { REGISTRY_BIN } from "../../files/places";
import { REGISTRY_STORAGE, REGISTRY_USER } from "../../render/registry";
import type { Shell } from "../../ssh/shell";
import { removeUser } from "../users";
import { wipe, wipeIn } from "./wipe";

const STORED = `${REGISTRY_STORAGE}/docker/registry/v2`;

/** The folder of each claim's tag and the start of its text, from the registry's own files, since it may be down. The last digest in a claim's manifest is its text. */
const CLAIMS = sh`blob() { hex=\${1#sha256:}; printf '%s/blobs/sha256/%.2s/%s/data' ${STORED} "$hex" "$hex"; }
[ -d ${STORED}/repositories ] || exit 0
find ${STORED}/repositories -path '*/_manifests/tags/claim-*/current/link' | while read -r link; do
  manifest=$(blob "$(cat "$link")")
  grep -qsF application/vnd.airlock.claim "$manifest" || continue
  printf '%s ' "\${link%/current/link}"
  head -c 1000 "$(blob "$(grep -oE 'sha256:[0-9a-f]{64}' "$manifest" | tail -n 1)")"; echo
done`;

/**
 * A stack that is destroyed empties its claim, so one that needs anything belongs to a cluster that may still run.
 * That goes for a claim in this stack's own name too: sites that were made from one template share every name.
 */
export async function refuseSharedMirror(connection: Shell): Promise<Failure[]> {
  const claims = await connection.run("read the mirror's claims", CLAIMS);
  return [...claims.matchAll(/^(\S+) .*?"owner":"((?:[^"\\]|\\.)*)","needs":\[\{/gm)].map(
    ([, tag, owner]) =>
      new Failure(
        `${connection.name}: not decommissioned, as another stack needs images in this mirror`,
        `${owner} has a claim there`,
        `destroy that stack first, or give it another mirror; if it is gone, or is this one from before its state was lost, run rm -r ${tag} on the mirror`,
      ),
  );
}

/** Needs `WIPE_FUNCTIONS`, and the registry must have stopped. */
export const WIPE_MIRROR: Script = lines(
  wipeIn(REGISTRY_STORAGE, ["docker"]),
  wipe(REGISTRY_BIN),
  removeUser(REGISTRY_USER),
);
