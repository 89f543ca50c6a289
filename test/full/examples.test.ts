import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { run } from "../lab/command";
import { installDockerStandIn, installPlugins } from "../lab/operator/plugins";
import { pulumiFolder } from "../lab/operator/pulumi";
import { createWorkspace, operatorEnvironment } from "../lab/operator/workspace";
import { chooseSource } from "../lab/sources/source";
import { archive } from "../lab/upstream/archive";
import { checkout, isolated, scratchFolder } from "../support/cluster-file";
import { images, program } from "../support/images";
import { site } from "../support/site";

// Live checks are off, so no example's address is dialled. `components` is built in the lab, and `line` beside `site` in test/long/installed-package.test.ts.

const examples = readdirSync(join(checkout, "examples"), { recursive: true, encoding: "utf8" })
  .filter((path) => path.endsWith("Pulumi.yaml") && !path.includes("node_modules"))
  .map(dirname);

function copyTo(folder: string) {
  cpSync(join(checkout, "examples"), folder, { recursive: true, filter: (path) => !path.endsWith("node_modules") });
  for (const name of examples) {
    mkdirSync(join(folder, name, "node_modules"));
    symlinkSync(checkout, join(folder, name, "node_modules/pulumi-airlock"));
    symlinkSync(join(checkout, "node_modules/@pulumi"), join(folder, name, "node_modules/@pulumi"));
  }
}

test("every example's types check", async () => {
  const folder = scratchFolder();
  copyTo(folder);
  const files = examples.map((name) => `${name}/index.ts`).filter((path) => existsSync(join(folder, path)));
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ extends: "./components/tsconfig.json", files }));
  expect(await run([join(checkout, "node_modules/.bin/tsc"), "--noEmit"], { cwd: folder })).toMatchObject({
    code: 0,
    stdout: "",
  });
});

const MARKS = {
  addons: /kubernetes:batch\/v1:Job +edge:shop\/shop-check/,
  "docker-mirror": /docker:index:Container +edge-mirror-pull/,
  "high-availability": /ControlPlaneNode +edge-cp3/,
  "no-mirror": /ImageCheck/,
  "two-stacks/site": /PoolLogin/,
};

test.each(examples.filter((name) => existsSync(join(checkout, "examples", name, "cluster.yaml"))))(
  "%s previews",
  async (name) => {
    const home = scratchFolder();
    await createWorkspace(home, { pulumi: await pulumiFolder(chooseSource()), kubectl: "unused" });
    await Promise.all([installPlugins(home), installDockerStandIn(home)]);
    copyTo(join(home, "examples"));
    const cwd = join(home, "examples", name);
    const env = { ...operatorEnvironment(home), ...isolated, AIRLOCK_LIVE_CHECKS: "off", HARBOR_PASSWORD: "pushing" };
    const ok = async (words: string) => {
      const { code, stdout, stderr } = await run(words.split(" "), { cwd, env });
      expect(code, stdout + stderr).toBe(0);
      return stdout;
    };

    const { spec, publish, downloads, web } = await site("unused", cwd);
    const sources = JSON.parse(await ok("airlock plan --json")).images.map(({ source }) => source);
    for (const source of [...sources, "docker.io/library/registry:3.0.0"]) {
      const [path, tag] = source.replace("registry.k8s.io", "k8s").replace("docker.io/", "").split(":");
      await publish(path, tag, images.single(source));
    }
    for (const name of ["kubeadm", "kubelet"]) downloads.set(`/1.37.3/amd64/${name}`, program(name));
    downloads.set("/registry.tgz", (await archive({ registry: { program: program("registry") } })).bytes);
    spec.upstream.binaries.registry = `${web}/registry.tgz`;
    writeFileSync(
      join(cwd, "cluster.yaml"),
      readFileSync(join(cwd, "cluster.yaml"), "utf8") + stringify({ upstream: spec.upstream }),
    );
    await ok("airlock lock");
    await ok("pulumi stack init site");
    if (name === "existing-registry") await ok("pulumi config set --secret pullPassword pulling");
    if (name === "hardened") await ok(`pulumi config set --secret encryptionKey ${"B".repeat(43)}=`);
    expect(await ok("pulumi preview --non-interactive")).toMatch(MARKS[name] ?? /ControlPlaneNode +edge-cp1/);
  },
);
