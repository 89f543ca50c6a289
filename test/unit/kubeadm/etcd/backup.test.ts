import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Secrets } from "../../../../src/base/secrets";
import { machinesIn } from "../../../../src/cli/backup/stack-machines";
import { parseState } from "../../../../src/cli/stack-state";
import { takeBackup } from "../../../../src/kubeadm/etcd/backup";
import { describeBackup } from "../../../../src/kubeadm/etcd/backup-format";
import { confirmData } from "../../../../src/kubeadm/etcd/restore";
import { tryBackup } from "../../../../src/kubeadm/etcd/restore-trial";
import { pack } from "../../../../src/provider/packing";
import { planeAt, shellWith } from "../../../fakes/host";
import { FakeKube } from "../../../fakes/kube";
import { quietProgress } from "../../../fakes/time";

vi.mock("node:timers/promises", async () => (await import("../../../fakes/time")).instantTimers);
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

describe("a backup", () => {
  const taking = (log: string, options = {}) => {
    const { shell, scripts } = shellWith(() => log);
    return {
      scripts,
      taken: takeBackup(shell, planeAt("1.34.3"), { occasion: "backup", ...options }, quietProgress()),
    };
  };

  test("says how it was made, and what it gave when it was restored", async () => {
    const { manifest } = await taking("0\nairlock: method file-copy\nairlock: keys 12\nairlock: uid u").taken;
    expect(manifest).toMatchObject({ method: "file-copy", contents: { keys: 12, uid: "u" } });
    expect(describeBackup(manifest)).toMatch(/an etcd that was not writing.*it had 12 etcd keys/);
  });

  test("that fails its proof never gets a name, and leaves nothing", async () => {
    const { taken, scripts } = taking("1\nairlock: cause its database is damaged");
    await expect(taken).rejects.toThrow(/cannot take a snapshot\s+cause: its database is damaged/);
    expect([scripts.join().includes("SHA256SUMS"), scripts.at(-1)]).toEqual([
      false,
      expect.stringMatching(/^rm -rf .*\.new-/),
    ]);
  });

  test("is unverified only where that is allowed, and then says so", async () => {
    await expect(taking("0\nairlock: method file-copy").taken).rejects.toThrow("not verified");
    const { manifest } = await taking("0\nairlock: method file-copy", { mayBeUnverified: true }).taken;
    expect(describeBackup(manifest)).toContain("NOT verified");
  });
});

describe("a restore", () => {
  const spec = { apiServer: { extraArgs: {} }, etcd: { extraArgs: {} }, patches: [] };

  test("refuses a database that would fill etcd's quota", async () => {
    const { shell } = shellWith(() => `0\nairlock: keys 9\nairlock: bytes ${2 ** 31}`);
    await expect(tryBackup(shell, "/a", "/b", spec, quietProgress())).rejects.toThrow("raise quota-backend-bytes");
  });

  test("takes no silence for a proof", async () => {
    await expect(tryBackup(shellWith(() => "0\n").shell, "/a", "/b", spec, quietProgress())).rejects.toThrow(
      "does not restore",
    );
  });

  test("is not done when the API server has made itself a new cluster", async () => {
    const api = new FakeKube();
    api.put("/api/v1/namespaces/kube-system", { metadata: { uid: "new" } });
    await confirmData(api, "cp1", { uid: "new" });
    await expect(confirmData(api, "cp1", { uid: "old" })).rejects.toThrow("does not serve the backup's data");
  });

  test("finds the stack's machines in its state, secrets and all", () => {
    const secret = { "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", plaintext: '"pw"' };
    const packed = pack({ access: { host: { address: "192.0.2.11", ssh: { password: "pw" } } } }, new Secrets());
    const inputs = { access: { ...packed.__access, secrets: [secret] } };
    const resources = [
      { urn: "urn:pulumi:dev::site::x::y", type: "airlock:index:ControlPlaneNode", custom: true, inputs },
      { type: "docker:index/container:Container", custom: true, inputs: { name: "airlock-registry-pull" } },
      { type: "docker:index/container:Container", custom: true, external: true },
    ];
    expect(machinesIn(parseState(JSON.stringify({ deployment: { resources } })))).toEqual({
      stack: "site/dev",
      machines: [{ host: { address: "192.0.2.11", ssh: { password: "pw" } }, isControlPlane: true }],
      resources: [expect.anything()],
      containers: ["airlock-registry-pull"],
    });
  });
});
