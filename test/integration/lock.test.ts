import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fromLock } from "../../src/bundle/lock-file";
import { kubeadmPath } from "../lab/programs";
import { archive } from "../lab/upstream/archive";
import { images, program } from "../support/images";
import { newerKubeadm } from "../support/newer-kubeadm";
import { APP, site } from "../support/site";

test("lock reads no layer, and writes the same text as bundle create whatever the order of the spec", async () => {
  const { at, spec, upstream, publish, ok } = await site();
  await publish("team/other", "1", images.single("other"));
  spec.images.extra.push("team/other:1");
  await ok("lock");
  const text = readFileSync(at("edge.lock.json"), "utf8");
  expect(upstream.seen.join()).not.toContain((await images.single("app")).layer);
  expect(existsSync(at("edge.bundle"))).toBe(false);
  expect(text).not.toMatch(/127.0.0.1|airlock-test/);

  rmSync(at("edge.lock.json"));
  spec.images.extra.reverse();
  await ok("bundle create");
  expect(readFileSync(at("edge.lock.json"), "utf8")).toBe(text);
});

test("a moved tag is reported and a changed download refused, and each is followed only when it is named", async () => {
  const { at, publish, ok, refusal, locked } = await site();
  await ok("lock");
  const [app, pause] = [locked(APP), locked("registry.k8s.io/core/pause:1")];
  const newer = (await images.single("newer")).digest;
  await publish("team/app", "1", newer);
  await publish("k8s/core/pause", "1", images.single("sleep"));
  writeFileSync(at("runc.amd64"), program("newer"));
  expect(await refusal("bundle create")).toMatch(/cannot bundle runc[\s\S]*the lock says[\s\S]*--update runc/);
  writeFileSync(at("runc.amd64"), program("runc"));
  for (const command of ["lock", "bundle create"]) {
    expect(await ok(command)).toContain(`${APP} has moved upstream to ${newer}`);
    expect(locked(APP)).toEqual(app);
  }
  expect(await ok("bundle create --update team/app")).toContain(`Changed ${APP} from ${app?.sourceDigest} to ${newer}`);
  expect([locked(APP)?.digest, locked("registry.k8s.io/core/pause:1")]).toEqual([newer, pause]);
  expect(readdirSync(at("edge.bundle/blobs/sha256"))).not.toContain(app?.platforms[0]?.layers[0]?.slice(7));
});

test("one run lists all that cannot be gathered, and writes no lock", async () => {
  const { at, spec, publish, downloads, refusal } = await site();
  await publish("team/arm", "1", images.index("arm", ["arm64"]));
  spec.images.extra = ["team/arm:1", "team/app:2"];
  rmSync(at("runc.amd64"));
  writeFileSync(at("kubectl.amd64"), program("kubectl", "arm64"));
  for (const path of ["/1.34.3/amd64/kubeadm", "/containerd.tgz"])
    downloads.set(path, Buffer.from("<html>Please sign in</html>"));
  downloads.delete("/1.34.3/amd64/kubelet");
  downloads.set("/cni-plugins.tgz", (await archive({ README: { text: "" } })).bytes);
  const said = await refusal("bundle create");
  for (const fault of [
    /team\/arm:1 has no build for linux\/amd64\s+cause: it has linux\/arm64/,
    /team\/app:2: .*\s+cause: the server answered 404/,
    /runc\.amd64\s+cause: there is no such file/,
    /kubectl is not a Linux binary for amd64/,
    /kubeadm is not a Linux binary for amd64/,
    /amd64\/kubelet\s+cause: the server answered 404/,
    /containerd .*\s+cause: it cannot be unpacked/,
    /the archive holds no file named bridge/,
  ]) {
    expect(said).toMatch(fault);
  }
  expect(existsSync(at("edge.lock.json"))).toBe(false);
});

test("for a version past the table, the real kubeadm names the images, and elsewhere than on Linux nothing can", async () => {
  const { at, spec, env, publish, ok, refusal, lock } = await site();
  spec.kubernetesVersion = "1.39.3";
  Object.assign(spec.upstream.binaries, { kubeadm: await kubeadmPath("1.34.3"), kubelet: "runc.amd64" });
  expect(await refusal("lock")).toContain("the kubeadm binary for 1.39.3 reports version 1.34.3");

  spec.upstream.binaries.kubeadm = await newerKubeadm(at("kubeadm"), { "v1.34.3": "v1.39.3", "3.10.1": "3.99.1" });
  delete spec.images.overrides.pause;
  for (const tag of ["3.10.1", "3.99.1"]) await publish("k8s/core/pause", tag, images.single("pause"));
  await ok("lock");
  expect(lock().kubernetes).toMatchObject({ listedBy: "kubeadm", tags: { pause: "3.99.1" } });
  expect(await ok("plan")).toContain('sandbox = "registry.k8s.io/core/pause:3.99.1"');

  writeFileSync(at("darwin.js"), 'Object.defineProperty(process, "platform", { value: "darwin" })');
  env.NODE_OPTIONS = `--require ${at("darwin.js")}`;
  await ok("lock");
  expect(lock().kubernetes.listedBy).toBe("kubeadm");
  rmSync(at("edge.lock.json"));
  expect(await refusal("bundle create")).toContain("the images of Kubernetes 1.39.3 are not known");
  spec.kubernetesVersion = "1.35.12";
  expect(await ok("bundle create")).toContain("Each node checks that with the real kubeadm");
  expect(lock().kubernetes).toMatchObject({ listedBy: "table", tags: { pause: "3.10.1" } });
});

test("a lock or a bundle of a later format is refused and kept, even with --update", async () => {
  const { at, ok, refusal } = await site();
  await ok("bundle create");
  for (const file of [at("edge.lock.json"), at("edge.bundle", "index.json")]) {
    const current = readFileSync(file, "utf8");
    const later = current.replace(/(format": ?"?)1/, "$12");
    writeFileSync(file, later);
    expect(await refusal("bundle create --update")).toContain("it has format 2");
    expect(readFileSync(file, "utf8")).toBe(later);
    writeFileSync(file, current);
  }
  writeFileSync(at("edge.lock.json"), '{"name": "a package.json"}');
  expect(await refusal("lock --update")).toContain("it is not an Airlock lock");
});

test("a lock names all that it lacks", async () => {
  const { at, ok } = await site();
  await ok("lock");
  const plan = ["docker.io/team/app:2", APP].map((source) => ({ role: "extra" as const, source, target: source }));
  expect(() =>
    fromLock(at("edge.lock.json"), (lock) => [
      lock.pin(plan, ["arm64"]),
      lock.programs({ name: "kubeadm", version: "1.34.4", architecture: "amd64" }),
    ]),
  ).toThrow(
    /lacks docker.io\/team\/app:2\s+and \S+app:1 for arm64\s+and kubeadm 1.34.4 for amd64\s+fix: +run `airlock/,
  );
});
