import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sh } from "../../../../src/base/shell";
import { keepingClusterRules } from "../../../../src/host/os/iptables";
import { scratchFolder } from "../../../support/cluster-file";

// A file stands for the kernel's nat table, since a real firewalld cannot be made to fail right after its flush.

const OURS = "*nat\n:CNI-HOSTPORT-DNAT - [0:0]\n-A PREROUTING -j CNI-HOSTPORT-DNAT\nCOMMIT\n";
const PROGRAMS = `iptables-save() { [ "$2" = nat ] && cat table; }; ip6tables-save() { false; }; iptables-restore() { cat >> table; }`;

test.each([
  ["succeeds", sh`true`, 0],
  ["fails", sh`(exit 36)`, 36],
  ["is cut off", sh`kill -HUP $BASHPID`, 1],
])("the cluster's rules are put back after a reload that flushes them and %s", (_, end, status) => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, "table"), OURS.replace("COMMIT", "-A INPUT -j REJECT\nCOMMIT"));
  const { text } = keepingClusterRules(sh`: > table; ${end}`);
  expect(spawnSync("bash", ["-euc", `${PROGRAMS}\n${text}`], { cwd }).status).toBe(status);
  expect(readFileSync(join(cwd, "table"), "utf8")).toBe(OURS);
});
