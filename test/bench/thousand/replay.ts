import { appendFileSync, copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../../src/base";
import { REVIEWER } from "../../../src/host/reviewer/account";
import { REVIEWER_SCRIPT } from "../../../src/host/reviewer/script";
import { parseSurvey, sectionsIn } from "../../../src/host/survey/parse";
import { surveyScript } from "../../../src/host/survey/script";
import { announced } from "../../../src/ssh/connection";
import { addressOf } from "../../lab/hosts/network";
import type { Lab } from "../../lab/lab";
import { on } from "../site";

// Two real sshd stand for a whole cluster: that of w1 for every worker, and that of cp1 for a control plane with as many Nodes.

const RANGE = "10.80.0.0/14";
const RECORDS = "/var/lib/replay";
const ENCODED = /^(texts|masked texts|instead .*\.sh)$/;

type Sections = [name: string, text: string][];

/** The first is the real one. All names and all addresses are as long as its own, so that no file changes its size. */
export function workerAt(index: number) {
  const address = `10.${80 + Math.floor(index / 900)}.${Math.floor(index / 90) % 10}.${10 + (index % 90)}`;
  return { name: `worker${String(index).padStart(4, "0")}`, address: index === 0 ? addressOf("w1") : address };
}

function renaming(index: number, machineId: string): (text: string) => string {
  const [from, to] = [workerAt(0), workerAt(index)];
  const ownId = index === 0 ? machineId : sha256(to.name).slice(-32);
  return (text) =>
    text.replaceAll(from.name, to.name).replaceAll(from.address, to.address).replaceAll(machineId, ownId);
}

function asWorker(sections: Sections, rename: (text: string) => string, files: string[]): Sections {
  const sums = files.filter((text) => rename(text) !== text).map((text) => [text, rename(text)].map(sha256));
  const edit = (text: string) =>
    sums.reduce((now, [was, is]) => now.replaceAll(was.slice(7), is.slice(7)), rename(text));
  const editEncoded = (text: string) => Buffer.from(edit(Buffer.from(text, "base64").toString("latin1")), "latin1");
  return sections.map(([name, text]) => [name, ENCODED.test(name) ? editEncoded(text).toString("base64") : edit(text)]);
}

/** With a Node and the containers of the real worker for each of the others. */
function asControlPlane(sections: Sections, renames: ((text: string) => string)[]): Sections {
  const { name: real } = workerAt(0);
  const copies = (text: string) =>
    text.includes(real)
      ? renames.map((rename, index) => rename(text).replace(/"(kube-proxy|coredns)-[\w-]+/, `$&-${index}`))
      : [text];
  return sections.map(([name, text]) => {
    if (name === "containers") return [name, text.split("\n").flatMap(copies).join("\n")];
    if (name !== "nodes") return [name, text];
    const nodes = JSON.parse(text).items.flatMap((node: object) => copies(JSON.stringify(node)));
    return [name, `{"items":[${nodes}]}`];
  });
}

/** What each user's login gets from a host, less the clock. */
async function record(lab: Lab, host: string): Promise<[user: string, Sections][]> {
  const inClear = await on(lab, host, "sh", announced(surveyScript(lab.address(host), true)).text);
  const masked = await on(lab, host, `echo survey | sh ${REVIEWER_SCRIPT}`);
  const sectionsOf = (output: string) => sectionsIn(output).filter(([name]) => name !== "clock");
  return [
    ["ops", sectionsOf(inClear)],
    [REVIEWER, sectionsOf(masked)],
  ];
}

async function serve(lab: Lab, host: string, answers: Iterable<[file: string, Sections]>): Promise<void> {
  const folder = join(lab.home, `replay-${host}`);
  mkdirSync(folder, { recursive: true });
  copyFileSync(join(__dirname, "replay.sh"), join(folder, "replay.sh"));
  for (const [file, sections] of answers) writeFileSync(join(folder, file), `${sections.flat().join("\0")}\0`);
  const unpack = `mkdir -p ${RECORDS}; tar -x -C ${RECORDS}; chmod -R a+rX ${RECORDS}`;
  await lab.must(["sh", "-ec", 'tar -c -C "$0" . | "$@"', folder, ...lab.sshCommand(host), unpack]);
}

/** Records both hosts, and stops their cluster. What this gives makes them answer for so many workers. */
export async function startReplay(lab: Lab): Promise<(count: number) => Promise<void>> {
  const [worker, controlPlane] = [await record(lab, "w1"), await record(lab, "cp1")];
  const survey = parseSurvey(`${worker[0][1].flat().join("\0")}\0`);
  if (!survey) throw new Error("a file of w1 changed during its survey");
  const files = [...survey.files.values()].flatMap(({ text }) => text ?? []);
  const config = `MaxStartups 500\nMatch User ops,${REVIEWER}\nForceCommand sh ${RECORDS}/replay.sh\n`;
  const stop = "systemctl stop kubelet; ctr -n k8s.io tasks ls -q | xargs -rn1 ctr -n k8s.io tasks kill -s KILL";
  for (const host of ["w1", "cp1"])
    await on(lab, host, `${stop}; cat >> /etc/ssh/sshd_config; systemctl restart ssh`, config);
  await on(lab, "w1", `ip route add local ${RANGE} dev lo`);
  await lab.must(["ip", "route", "add", RANGE, "via", lab.address("w1")]);
  const hostKey = new RegExp(`^${lab.address("w1")} (.*)`, "m").exec(readFileSync(lab.knownHostsFile, "utf8"))?.[1];
  let known = 1;

  return async (count) => {
    for (; known < count; known++) appendFileSync(lab.knownHostsFile, `${workerAt(known).address} ${hostKey}\n`);
    const renames = Array.from({ length: count }, (_, index) => renaming(index, survey.machineId));
    function* workers(): Iterable<[string, Sections]> {
      for (const [user, sections] of worker)
        for (const [index, rename] of renames.entries())
          yield [`${user}-${workerAt(index).address}`, asWorker(sections, rename, files)];
    }
    await serve(lab, "w1", workers());
    await serve(
      lab,
      "cp1",
      controlPlane.map(([user, sections]) => [`${user}-${lab.address("cp1")}`, asControlPlane(sections, renames)]),
    );
  };
}
