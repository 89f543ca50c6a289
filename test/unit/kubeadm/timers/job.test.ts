import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LOCK_FILE } from "../../../../src/host/lock";
import { turnFunctions } from "../../../../src/kubeadm/timers/job";
import { scratchFolder } from "../../../support/cluster-file";

/** Takes a turn, lets the API answer `meanwhile` for the Lease, and then asks whether to go on. */
function goesOn(meanwhile: string) {
  const turn = turnFunctions("defragment", "cp1").text.replaceAll(LOCK_FILE, join(scratchFolder(), "lock"));
  const script = `set -e; fail() { echo "$*"; exit 1; }
ask() { if [ "$1" = get ]; then eval "$lease"; else cat > /dev/null; fi; }
${turn}
lease=true; take_turn; lease=$1; require_turn || fail "it cannot tell"; echo "went on"`;
  return spawnSync("sh", ["-c", script, "sh", meanwhile], { encoding: "utf8" }).stdout.trim();
}

test.each([
  ["still holds its Lease", "echo 7 airlock-defragment-cp1", "went on"],
  ["reaches no API server", "false", "it cannot tell"],
  [
    "has lost its Lease to a run",
    "echo 8 airlock-1234",
    expect.stringMatching(/^nothing was changed: .* airlock-1234$/),
  ],
  ["finds its Lease deleted", "true", expect.stringMatching(/^nothing was changed: it lost the Lease/)],
])("a timer that %s", (_, meanwhile, said) => expect(goesOn(meanwhile)).toEqual(said));
