import { expect, test } from "vitest";
import { Failure } from "../../../../src/base";
import { refuseUnchecked } from "../../../../src/cli/backup/restore-checks";
import { mirrorOutage, needOfMirror, needToChange, needToPush } from "../../../../src/cli/backup/restore-mirror";
import { siteOf } from "../../../../src/preflight/site";
import { parseCluster } from "../../../../src/spec/checks/cluster";
import { smallCluster } from "../../../support/cluster-file";
import { surveyOf } from "../../../support/survey";

const specOf = (changes: object) => parseCluster({ ...smallCluster, ...changes }).value;
const [REFUSED, OPEN] = ["1 Connection refused .", "0 ."];

const OWN = { mirror: { hosts: [{ address: "192.0.2.5" }, { address: "192.0.2.6" }] } };
const EXISTING = { mirror: { url: "https://registry.site" } };

/** `answers` are those of the node's attempts to connect. `mirrors` are the mirror's machines that answer over SSH. */
function outageOf(changes: object, answers: string[], mirrors: string[] = []) {
  const site = siteOf(specOf(changes), () => []);
  const seen = site.hosts
    .filter(({ role, host }) => role !== "mirror" || mirrors.includes(host.address))
    .map((each) => ({ ...each, survey: surveyOf({}) }));
  const shell = { attempt: async () => ({ stdout: answers.map((each, at) => `${at} ${each}\n`).join("") }) };
  const from = seen.find(({ role }) => role === "control-plane");
  return mirrorOutage(site, seen, from, shell);
}

test("Airlock's own mirror is down where pulumi up has no machine on which to repair it", async () => {
  expect(await outageOf(OWN, [REFUSED, REFUSED])).toMatchObject({
    what: "cp1 cannot reach the mirror at 192.0.2.5:5000 or 192.0.2.6:5000",
    isTotal: true,
  });
  expect(await outageOf(OWN, [REFUSED], ["192.0.2.5"])).toMatchObject({
    what: "cp1 cannot reach the mirror at 192.0.2.6:5000",
    isTotal: false,
  });
  expect(await outageOf(OWN, [OPEN], ["192.0.2.5"])).toMatchObject({
    what: expect.stringContaining("SSH"),
    isTotal: false,
  });
  expect(await outageOf(OWN, [], ["192.0.2.5", "192.0.2.6"])).toBeUndefined();
});

test("an existing registry is down if a node cannot connect to it, unless that check is waived", async () => {
  expect(await outageOf(EXISTING, [REFUSED])).toMatchObject({
    what: expect.stringMatching(/site:443$/),
    isTotal: true,
  });
  expect(await outageOf(EXISTING, [OPEN])).toBeUndefined();
  expect(await outageOf({ ...EXISTING, ignoreHostChecks: ["mirror"] }, [REFUSED])).toBeUndefined();
  expect(await outageOf({ mirror: undefined }, [])).toBeUndefined();
});

const image = (name: string, rest: object = {}) => ({
  role: name,
  source: `registry.k8s.io/${name}:1`,
  target: `192.0.2.5:5000/registry.k8s.io/${name}:1`,
  digest: `sha256:${name}`,
  platforms: [{ architecture: "amd64", digest: `sha256:${name}`, config: `sha256:id-of-${name}` }],
  ...rest,
});
const [etcd, proxy] = [image("etcd", { nodes: "controlPlanes" }), image("kube-proxy")];
const [network, app] = [image("network", { role: "extra", boot: true }), image("app", { role: "extra" })];
const plan = [etcd, proxy, network, app];

async function need({
  changes = OWN,
  isTotal = true,
  cp1 = [etcd, proxy, network],
  w1 = [proxy, network],
  core = {},
  change,
}) {
  const spec = specOf(changes);
  const holding = (name: string, role: string, held) => {
    const images =
      held &&
      new Map(
        held.flatMap(({ source, target, digest }) => [
          [source, { digest }],
          [target, { digest }],
        ]),
      );
    return { host: { name }, role, architecture: "amd64", runtime: spec.runtime, survey: { ...surveyOf({}), images } };
  };
  const seen = [holding("cp1", "control-plane", cp1), holding("w1", "worker", w1)];
  return (await needOfMirror({ isTotal }, { spec, plan, core, seen }, async () => change))?.join("; ");
}

test.each([
  ["each node holds the images that are preloaded for its role", {}],
  ["a blank node can pull from another of its machines", { cp1: null, isTotal: false }],
])("a restore does without the mirror where %s", async (_, given) => expect(await need(given)).toBeUndefined());

test.each([
  [`cp1 must pull ${etcd.target}`, { cp1: [proxy, network] }],
  [`w1 must pull ${proxy.target}`, { w1: [{ ...proxy, digest: "sha256:other" }, network] }],
  [`w1 must pull ${network.target}`, { w1: [proxy] }],
  [`cp1 must pull ${app.target}`, { changes: { ...OWN, images: { pullPolicy: "Never" } } }],
  ["cp1 has no container runtime", { cp1: null }],
  ["would update", { change: ["would update"], isTotal: false }],
  ["pullPolicy is Always", { core: { kubeadmPullPolicy: "Always" } }],
  ["pullPolicy is Always", { core: { bootPullPolicy: "Always" } }],
  ["strict is set", { changes: { ...OWN, strict: true } }],
  ["Docker provider must reach", { changes: { mirror: { host: { address: "192.0.2.5" }, container: {} } } }],
  ["add mirror to ignoreHostChecks", { changes: EXISTING }],
  ["cp1 has no container runtime", { changes: EXISTING, cp1: null }],
])("a restore needs the mirror: %s", async (cause, given) => expect(await need(given)).toContain(cause));

test("a mirror that is down is needed if the preview would change one of its resources, or cannot tell", async () => {
  const resources = [
    { urn: "x::credentials", type: "airlock:index:MirrorCredentials", inputs: { access: {} } },
    { urn: "x::down", type: "airlock:index:Registry", inputs: { access: { host: { address: "fd00::5" } } } },
    { urn: "x::tags", type: "airlock:index:MirrorImages", inputs: { access: { url: "https://[fd00::5]:5000" } } },
    { urn: "x::up", type: "airlock:index:Registry", inputs: { access: { host: { address: "fd00::6" } } } },
  ];
  const node = {
    urn: "x::cp1",
    type: "airlock:index:NodeRuntime",
    inputs: { access: { host: { address: "fd00::5" } } },
  };
  const causeOf = async (ops: Record<string, string>, place = "[fd00::5]:5000") => {
    const preview = async (urns: string[]) => {
      expect(urns).toEqual(resources.map(({ urn }) => urn));
      const steps = Object.entries(ops).map(([name, op]) => ({ op, urn: `x::${name}`, diffReasons: ["pushPort"] }));
      return { steps, diagnostics: [{ severity: "error", message: "a typo\n" }] };
    };
    return (await needToChange({ places: [place] }, [...resources, node], preview))?.join("; ");
  };
  expect(await causeOf({ down: "same", tags: "same", up: "update" })).toBeUndefined();
  expect(await causeOf({ down: "update", tags: "same" })).toMatch(
    /^pulumi up would update down \(pushPort\); take .* for now$/,
  );
  expect(await causeOf({ credentials: "update", down: "update" })).toContain("lower certificates.renewWithinDays");
  expect(await causeOf({ down: "same", tags: "update" })).toContain("would update tags");
  expect(await causeOf({ down: "same" })).toMatch(/did not get as far as the mirror: a typo; correct that$/);
  expect(await causeOf({}, "[fd00::7]:5000")).toContain("no record");
});

test("a mirror that is down is needed for an image from Docker that the stack has never pushed", () => {
  const resources = [{ urn: "x::edge-images-docker.io/library/app:1", type: "airlock:index:BuiltImage" }];
  const needFor = (...images: string[]) => needToPush({ fromDocker: images.map((image) => ({ image })) }, resources);
  expect(needFor("app:1")).toBeUndefined();
  expect(needFor("app:1", "app:2")[0]).toBe("pulumi up must push docker.io/library/app:2 from Docker");
});

test("a machine that cannot be checked stops a restore only under strict", () => {
  const unseen = [new Failure("w1: cannot reach 192.0.2.21 on port 22", "no route")];
  expect(refuseUnchecked(specOf({}), unseen)).toEqual([]);
  expect(refuseUnchecked(specOf({ strict: true }), unseen)).toEqual([
    expect.objectContaining({ what: "w1: cannot reach 192.0.2.21 on port 22, so nothing was changed" }),
  ]);
});
