import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { FaultWatch } from "../../../../src/kubeadm/health/watch";

beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

/** Looks every 3 s at what `host` gives for that second. Gives the failure, and when it came. */
async function watching(host: (second: number) => object) {
  let second = 0;
  const attempt = async () => {
    const { line = "", restarts = 0, running = "", etcd = "", pod = "" } = host(second);
    return { stdout: [1, `${line}\n${line}\n`, restarts, running, etcd, pod].join("\0") };
  };
  const watch = new FaultWatch({ name: "cp1", host: { address: "192.0.2.11" }, attempt } as never);
  for (; second <= 60; second += 3) {
    const failure = await watch.check().catch((error) => error);
    if (failure) return `${second} s: ${failure.message}`;
    vi.setSystemTime(Date.now() + 3000);
  }
  return undefined;
}

const error = (text: string) => `E0101 00:00:00 1 a.go:1] ${text}`;
const MOUNT = error('Error: MountVolume.SetUp failed for volume "a" pod "kube-apiserver-cp1" : something new');

test.each([
  'I0101 00:00:00 1 server.go:1] "Using cgroup driver setting received from the CRI runtime" cgroupDriver="systemd"',
  error('"PullImage from image service failed" err="x509: certificate signed by unknown authority" image="corp/app:1"'),
  error(
    '"Failed creating a mirror pod" err="dial tcp 192.0.2.11:6443: connect: connection refused" pod="kube-system/etcd-cp1"',
  ),
])("a kubelet's usual lines, and a workload's trouble, fail no run: %s", async (line) => {
  expect(await watching(() => ({ line }))).toBeUndefined();
});

test("a known cause is explained", async () => {
  const line = error(
    '"Unable to register node with API server" err="x509: certificate has expired or is not yet valid"',
  );
  expect(await watching(() => ({ line }))).toMatch(/clock/);
});

test("a cause that is not known is quoted, unless the pod runs after all", async () => {
  expect(await watching(() => ({ line: MOUNT }))).toMatch(
    /^12 s: cp1: kube-apiserver does not start\s+cause: .*something new/,
  );
  expect(await watching((second) => ({ line: MOUNT, running: second > 6 ? "kube-apiserver\n" : "" }))).toBeUndefined();
});

test("a kubelet that systemd keeps restarting is quoted, whatever it says", async () => {
  const said = await watching((second) => ({ line: "something new", restarts: 7 + Math.floor(second / 6) }));
  expect(said).toMatch(/^12 s: cp1: the kubelet keeps exiting\s+cause: something new/);
});

test("an API server that exits because it cannot reach itself in time is put down to load", async () => {
  const log = 'err="Get \\"https://[::1]:6443/apis\\": net/http: TLS handshake timeout"\nPostStartHook "rbac" failed';
  const said = await watching((second) => ({ pod: `kube-apiserver /logs/ ${Math.floor(second / 12)}\n${log}` }));
  expect(said).toMatch(
    /^24 s: cp1: kube-apiserver keeps exiting, as the machine is overloaded[\s\S]*faster processors/,
  );
});

test("an API server that gives up on etcd is at fault only if etcd was healthy meanwhile", async () => {
  const pod = (second: number) =>
    `kube-apiserver /logs/ ${second > 24 ? 1 : 0}\nError creating leases: context deadline exceeded`;
  expect(await watching((second) => ({ pod: pod(second), etcd: "healthy" }))).toContain("kube-apiserver keeps exiting");
  expect(await watching((second) => ({ pod: pod(second), etcd: second > 20 ? "healthy" : "" }))).toBeUndefined();
});

test("a port that the pod's predecessor still holds is waited for, and one that a stranger holds is not", async () => {
  const pod = (second: number) => `etcd /logs/ ${Math.min(3, Math.floor(second / 9))}\nbind: address already in use`;
  expect(await watching((second) => ({ pod: pod(second), running: second < 24 ? "etcd\n" : "" }))).toBeUndefined();
  expect(await watching((second) => ({ pod: pod(second) }))).toMatch(
    /^18 s: cp1: etcd keeps exiting, as a port is in use/,
  );
});
