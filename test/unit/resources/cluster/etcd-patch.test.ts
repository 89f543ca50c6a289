import { expect, test, vi } from "vitest";
import { Failure } from "../../../../src/base/failure";
import { awaitHealthy } from "../../../../src/kubeadm/health/probes";
import { patchEtcd } from "../../../../src/resources/cluster/etcd-patch";
import { Unreachable } from "../../../../src/ssh/host";
import { quietProgress } from "../../../fakes/time";
import { surveyText } from "../../../support/survey";

vi.mock("../../../../src/kubeadm/health/probes");
vi.mock("../../../../src/host/runtime/images");

const [OLD, NEW] = ["site.test/etcd:3.6.8-0", "site.test/etcd:3.6.11-0"];
const UNHEALTHY = new Failure("cp1: etcd keeps exiting");

/** Each of `waits` is what a wait for etcd ends with. Gives the run's error, and the images that were put into the manifest. */
async function patched(...waits: (Error | undefined)[]) {
  vi.mocked(awaitHealthy).mockImplementation(async () => {
    const error = waits.shift();
    if (error) throw error;
  });
  const files = { "/etc/kubernetes/manifests/etcd.yaml": JSON.stringify({ spec: { containers: [{ image: OLD }] } }) };
  const [host, images] = [{ name: "cp1", address: "192.0.2.11" }, []];
  const runScript = async (action: string, { text }) => {
    if (action.includes("etcd")) images.push(...[OLD, NEW].filter((image) => text.includes(image)));
    return surveyText({ files });
  };
  const run = {
    connect: () => ({ name: "cp1", host, run: runScript }),
    gate: () => ({ pass: (_turn, _step, work) => work() }),
    bundle: () => {},
  };
  const patch = { member: { host }, image: { target: NEW }, version: "3.6.11" };
  const done = patchEtcd({ access: { controlPlanes: [host] } }, patch, { ...quietProgress(), run });
  return [await done.catch(({ message }) => message), images];
}

test("an etcd that comes up on the release on the way stays on it", async () => {
  expect(await patched(undefined)).toEqual([undefined, [NEW]]);
});

test("one that does not is put back, and the error says how that went", async () => {
  expect(await patched(UNHEALTHY, undefined)).toEqual([expect.stringContaining("is healthy again"), [NEW, OLD]]);
  expect(await patched(UNHEALTHY, UNHEALTHY)).toEqual([expect.stringContaining("did not make it healthy"), [NEW, OLD]]);
});

test("nothing is put back on a machine that is out of reach", async () => {
  expect(await patched(new Unreachable("cp1: cannot connect"))).toEqual(["cp1: cannot connect", [NEW]]);
});
