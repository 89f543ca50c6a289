import { hexOf, sh } from "../../base";
import { type Finding, finding } from "../../drift";
import { FIND_STORAGE } from "../../host/reviewer/mirror-storage";
import type { Source } from "../../oci/content";
import type { Meter } from "../../oci/meter";
import { type Damage, describeDamage } from "../../oci/registry/damage";
import { type BlobRepair, storedAt } from "../../oci/registry/repair";
import { HASH_BLOBS } from "../../run/environment";
import { type MirrorLogins, puller, pusher } from "../../run/mirror-access";
import type { Connection } from "../../ssh/connection";
import type { Step } from "../resource-type";

/** It names the command where a plain `pulumi up` would not see the damage. */
export function damageFinding(
  node: string,
  target: string,
  wanted: string,
  damage: Damage[],
): (Finding & { fix?: string })[] {
  const [first] = damage;
  if (!first) return [];
  const found = describeDamage(first) + (damage.length > 1 ? `, and ${damage.length - 1} more are damaged` : "");
  const fix = damage.some(({ needsHash }) => needsHash) && { fix: `run ${HASH_BLOBS}=1 pulumi up` };
  return [{ ...finding({ node, target: { kind: "tag", name: target }, found, wanted }), ...fix }];
}

/**
 * Distribution keeps a file that exists, whatever is uploaded or deleted through its API. A rename replaces it for
 * every repository at once, and Airlock's mirror caches no sizes, so nothing restarts.
 */
function overwriteOn(connection: Connection): NonNullable<BlobRepair["overwrite"]> {
  return async (digest, input) => {
    const replace = sh`set -eu
trap 'rm -f "$1.new"' EXIT
umask 022
cat > "$1.new"
[ "$(sha256sum < "$1.new")" = "$2  -" ] || { echo the copy on the host is incomplete >&2; exit 1; }
sync "$1.new"
mv -fT "$1.new" "$1"`;
    // As the storage's owner, so that no link that the registry's user has put there leads root elsewhere.
    const script = sh`${FIND_STORAGE}
runuser -u "$(stat -Lc %U "$storage")" -- sh -c ${replace.text} sh "$storage"/${storedAt(digest)} ${hexOf(digest)}`;
    await connection.run(`replace the damaged ${digest}`, script, { input });
  };
}

/** Over SSH where this stack runs the mirror, and otherwise through the registry's API. */
export function blobRepairOf(access: MirrorLogins, source: Source, step: Step, meter: Meter): BlobRepair {
  const { connect, roster } = step.run;
  const { hostname } = new URL(access.url);
  const host = roster.machines("registry").find(({ address }) => address.toLowerCase() === hostname);
  return {
    source,
    meter,
    reader: puller(access, connect, step.signal),
    writer: pusher(access, connect, step.signal),
    overwrite: host && overwriteOn(connect(host)),
    mended: (text) => step.info(text),
  };
}
