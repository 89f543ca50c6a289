import {
  copyFileSync,
  cpSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { expect, test } from "vitest";
import { Bundle } from "../../src/bundle/bundle";
import { images } from "../support/images";
import { site } from "../support/site";
import { tool, tryTool } from "../support/tools";

test("a delta has only what is new, is refused alone or on another base, and merges into the very same bundle", async () => {
  const { at, spec, publish, ok, refusal } = await site("edge.bundle.tar");
  const addImage = async (name: string) => {
    copyFileSync(at("edge.lock.json"), at("old.lock.json"));
    await publish(`team/${name}`, "1", images.single(name));
    spec.images.extra.push(`team/${name}:1`);
    await ok("bundle create");
    await ok(`bundle delta --since old.lock.json --out ${name}.tar`);
  };
  await ok("bundle create");
  copyFileSync(at("edge.bundle.tar"), at("site.tar"));
  await addImage("second");
  await addImage("third");
  const delta = await Bundle.open(at("third.tar"));
  const held = async (name: string) => (await delta.sizeOf((await images.single(name)).layer)) !== undefined;
  expect([await held("app"), await held("second"), await held("third")]).toEqual([false, false, true]);
  expect(await ok("bundle verify third.tar")).toContain("(a delta) matches the digests");
  expect(await refusal("bundle extract third.tar --out x")).toMatch(/it is a delta[\s\S]*airlock bundle merge/);

  const base = readFileSync(at("site.tar"));
  expect(await refusal("bundle merge site.tar third.tar")).toContain("site.tar is not the base of third.tar");
  expect(readFileSync(at("site.tar"))).toEqual(base);
  await ok("bundle merge site.tar second.tar");

  const newest = readFileSync(at("edge.lock.json"));
  copyFileSync(at("old.lock.json"), at("edge.lock.json"));
  spec.bundle = "site.tar";
  await ok("bundle merge cluster.yaml third.tar");
  expect(readFileSync(at("site.tar"))).toEqual(readFileSync(at("edge.bundle.tar")));
  expect(readFileSync(at("edge.lock.json"))).toEqual(newest);
  expect(await refusal("bundle merge cluster.yaml second.tar")).toContain("is not the base");
  expect(await refusal("bundle delta --since old.lock.json --out edge.bundle.tar")).toContain(
    "a full bundle is already there",
  );
});

test("parts fit their size and join again, and each one that is missing, cut or damaged is named", async () => {
  const { at, ok, refusal } = await site("edge.bundle.tar");
  await ok("bundle create");
  await ok("bundle split --size 20k --out parts");
  const parts = readdirSync(at("parts")).filter((name) => name.includes(".part-"));
  expect(parts.length).toBeGreaterThan(3);
  expect(Math.max(...parts.map((name) => statSync(at("parts", name)).size))).toBe(20_000);
  const whole = readFileSync(at("edge.bundle.tar"));
  expect(Buffer.concat(parts.map((name) => readFileSync(at("parts", name))))).toEqual(whole);
  expect(await refusal("bundle verify parts/edge.bundle.tar")).toContain("it is still in parts");

  cpSync(at("parts"), at("copy"), { recursive: true });
  rmSync(at("copy", parts[1] ?? ""));
  truncateSync(at("copy", parts[2] ?? ""), 5);
  const join = "bundle join copy/edge.bundle.tar.parts.json";
  expect(await refusal(join)).toMatch(/part-002\s+cause: it is missing[\s\S]*part-003\s+cause: it has 5 bytes/);
  cpSync(at("parts"), at("copy"), { recursive: true });
  writeFileSync(at("copy", parts[2] ?? ""), Buffer.alloc(20_000));
  expect(await refusal(join)).toMatch(/part-003\s+cause: its content is damaged/);
  expect(readdirSync(at("copy"))).toEqual(readdirSync(at("parts")));
  cpSync(at("parts"), at("copy"), { recursive: true });
  await ok(join);
  expect(readFileSync(at("copy/edge.bundle.tar"))).toEqual(whole);
});

test("cosign accepts the signature, and verify refuses a bundle that is unsigned, altered or signed by another", async () => {
  const { at, spec, env, ok, refusal, locked } = await site();
  const options = { cwd: at(), env: { COSIGN_PASSWORD: "pass word" } };
  for (const name of ["ours", "other"])
    await tool("cosign", ["generate-key-pair", "--output-key-prefix", name], options);
  spec.publicKeyFile = "ours.pub";
  expect(await ok("bundle create")).toContain("This lock is not signed");
  for (const command of ["verify", "extract --out out"])
    expect(await refusal(`bundle ${command}`)).toContain("is not signed");
  expect(await refusal("bundle create --sign ours.key")).toContain("put it in COSIGN_PASSWORD");
  Object.assign(env, options.env);
  await ok("bundle create --sign ours.key");
  expect(await ok("bundle verify")).toContain("It is signed by ours.pub");
  expect(await refusal("bundle verify --key other.pub")).toContain("the signature of the bundle edge.bundle is wrong");

  const lockFile = at("edge.bundle/airlock.lock.json");
  const cosign = async (key: string) => {
    const flags = ["--key", key, "--signature", `${lockFile}.sig`, "--insecure-ignore-tlog"];
    return (await tryTool("cosign", ["verify-blob", ...flags, lockFile], options)).code;
  };
  expect([await cosign("ours.pub"), await cosign("other.pub")]).toEqual([0, 1]);

  const index = readFileSync(at("edge.bundle/index.json"), "utf8");
  const manifests = JSON.parse(index).manifests.filter(({ annotations }) => !annotations["io.containerd.image.name"]);
  writeFileSync(at("edge.bundle/index.json"), JSON.stringify({ ...JSON.parse(index), manifests }));
  expect(await refusal("bundle verify")).toContain("it has no image of that name");
  writeFileSync(at("edge.bundle/index.json"), index);

  // A checkout on Windows changes the line ends of a lock, and nothing else.
  const text = readFileSync(lockFile, "utf8");
  writeFileSync(at("edge.lock.json"), `\ufeff${text.replaceAll("\n", "\r\n")}`);
  await ok("bundle verify");
  const [proxy, scheduler] = ["proxy", "scheduler"].map(
    (name) => locked(`registry.k8s.io/core/kube-${name}:1`)?.digest ?? "",
  );
  writeFileSync(lockFile, text.replace(proxy ?? "", scheduler ?? ""));
  expect(await refusal("bundle verify")).toContain("it was changed after it was signed");
});
