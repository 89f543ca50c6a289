import { expect, test } from "vitest";
import { Failure } from "../../../../src/base";
import { refuseUnchecked } from "../../../../src/cli/backup/restore-checks";
import { mirrorOutage, refuseWithoutMirror } from "../../../../src/cli/backup/restore-mirror";
import { siteOf } from "../../../../src/preflight/site";
import { parseCluster } from "../../../../src/spec/checks/cluster";
import { smallCluster } from "../../../support/cluster-file";
import { surveyOf } from "../../../support/survey";

const specOf = (changes: object) => parseCluster({ ...smallCluster, ...changes }).value;
const [REFUSED, OPEN] = ["1 Connection refused .", "0 ."];

/** `answers` are those of the node's attempts to connect. */
function outageOf(changes: object, answers: string[], { isMirrorSeen = false } = {}) {
  const site = siteOf(specOf(changes), () => []);
  const seen = site.hosts
    .filter(({ role }) => isMirrorSeen || role !== "mirror")
    .map((each) => ({ ...each, survey: surveyOf({}) }));
  const shell = { attempt: async () => ({ stdout: answers.map((each, at) => `${at} ${each}\n`).join("") }) };
  const from = seen.find(({ role }) => role === "control-plane");
  return mirrorOutage(site, seen, from, shell);
}

test("the mirror is down if none of its addresses answers, and pulumi up has no machine on which to start it", async () => {
  const own = { mirror: { hosts: [{ address: "192.0.2.5" }, { address: "192.0.2.6" }] } };
  expect(await outageOf(own, [REFUSED, REFUSED])).toBe(
    "cp1 cannot reach the mirror at 192.0.2.5:5000 or 192.0.2.6:5000",
  );
  expect(await outageOf(own, [REFUSED, OPEN])).toBeUndefined();
  expect(await outageOf(own, [REFUSED, REFUSED], { isMirrorSeen: true })).toBeUndefined();
  const existing = { mirror: { url: "https://registry.site" } };
  expect(await outageOf(existing, [REFUSED])).toContain("registry.site:443");
  expect(await outageOf({ ...existing, ignoreHostChecks: ["mirror"] }, [REFUSED])).toBeUndefined();
  expect(await outageOf({ mirror: undefined }, [])).toBeUndefined();
});

const image = (role: string, nodes?: string) => ({
  role,
  nodes,
  source: `registry.k8s.io/${role}:1`,
  target: `192.0.2.5:5000/${role}:1`,
  digest: `sha256:${role}`,
  platforms: [{ architecture: "amd64", digest: `sha256:${role}`, config: `sha256:id-of-${role}` }],
});
const [etcd, proxy, extra] = [image("etcd", "controlPlanes"), image("kube-proxy"), image("extra")];
const plan = [etcd, proxy, extra];

function needs({ changes = {}, cp1 = [etcd, proxy], w1 = [proxy], state = { pushed: plan } }) {
  const holding = (name: string, role: string, held) => {
    const images = held && new Map(held.map(({ target, digest }) => [target, { digest }]));
    return { host: { name }, role, survey: { ...surveyOf({}), images } };
  };
  const seen = [holding("cp1", "control-plane", cp1), holding("w1", "worker", w1)];
  return refuseWithoutMirror("down", specOf(changes), plan, seen, state).map(({ reason }) => reason);
}

test("a restore does without the mirror where each node holds the core images of its role", () => {
  expect(needs({})).toEqual([]);
  expect(needs({ state: {} })).toEqual([]);
});

test.each([
  [{ cp1: [proxy] }, `cp1 must pull ${etcd.target}`],
  [{ w1: [{ ...proxy, digest: "sha256:other" }] }, `w1 must pull ${proxy.target}`],
  [{ cp1: null }, "cp1 has no running container runtime"],
  [{ state: { pushed: [etcd, proxy] } }, `look for ${extra.target}`],
  [{ state: { pushed: [] } }, `look for ${etcd.target}`],
  [{ changes: { images: { pullPolicy: "Always" } } }, "pullPolicy is Always"],
  [{ changes: { strict: true } }, "strict is set"],
])("a restore needs the mirror, case %#", (given, cause) => {
  expect(needs(given)).toEqual([expect.stringContaining(cause)]);
});

test("a machine that cannot be checked stops a restore only under strict", () => {
  const unseen = [new Failure("w1: cannot reach 192.0.2.21 on port 22", "no route")];
  expect(refuseUnchecked(specOf({}), unseen)).toEqual([]);
  expect(refuseUnchecked(specOf({ strict: true }), unseen)).toEqual([
    expect.objectContaining({ what: "w1: cannot reach 192.0.2.21 on port 22, so nothing was changed" }),
  ]);
});
