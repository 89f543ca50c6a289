import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { lines, sh } from "../../src/base";
import { WIPE_FUNCTIONS, wipe, wipeIn } from "../../src/host/decommission/wipe";
import { scratchFolder } from "../support/cluster-file";

const canMount = spawnSync("unshare", ["--mount", "true"]).status === 0;
const NAMES = [
  "plain",
  "a b",
  "tab\there",
  "new\nline",
  "back\\slash",
  "\\c",
  "*",
  "[a]",
  ".hidden",
  "..x",
  "-rf",
  "é",
];

// The mounts are in a namespace of their own, and end with the script.
test.skipIf(!canMount)("a wipe enters no mount and follows no link, whatever their names", () => {
  const folder = scratchFolder();
  const [ours, theirs] = [`${folder}/ours`, `${folder}/theirs`];
  const script = lines(
    sh`set -eu; cd ${folder}; mkdir theirs ours disk mounted; touch theirs/data disk/member disk/other
ln -s ours parent; ln -s theirs link; mount --bind disk mounted`,
    NAMES.map((name) => {
      const pod = `${ours}/pods/${name}`;
      return sh`mkdir -p ${pod}/volume; touch ${pod}/key; ln -s ${theirs} ${pod}/link; mount --bind ${theirs} ${pod}/volume`;
    }),
    WIPE_FUNCTIONS,
    wipe(`${folder}/parent/pods`, `${folder}/link`, `${folder}/mounted`, `${folder}/missing`),
    wipeIn(`${folder}/link`, ["*"]),
    wipeIn(`${folder}/mounted`, ["mem*"]),
    sh`find . -name key -o -path './ours/*' -type l; ls -d link/data disk/*`,
  );
  const { stdout, stderr } = spawnSync("unshare", ["--mount", "sh"], { input: script.text, encoding: "utf8" });
  expect(stdout + stderr).toBe("disk/other\nlink/data\n");
});
