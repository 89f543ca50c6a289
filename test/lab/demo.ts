import { existsSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "yaml";
import { cached, cachePath } from "./cache";
import { exitCode, must } from "./command";
import { Lab } from "./lab";
import { checkPods } from "./pods";
import { say, step } from "./progress";
import type { Source } from "./sources/source";
import { together } from "./wait";

export const demoName = "demo";

const nextSteps = `
The cluster is running, with no route out. Look around:

  npm run -s lab -- run kubectl get pods --all-namespaces --output wide
  npm run -s lab -- run cat cluster.yaml

Change the pause image on w1 by hand, see the drift, and repair it:

  npm run -s lab -- ssh w1 "sed -i 's|/pause:[0-9.]*|/pause:0.1|' /etc/containerd/config.toml; systemctl restart containerd"
  npm run -s lab -- run pulumi preview
  npm run -s lab -- run airlock drift
  npm run -s lab -- run pulumi up --yes

Remove it all:

  npm run -s lab -- down`;

export async function demoLab(source?: Source, kubernetesVersion?: string): Promise<Lab> {
  if (!Lab.exists(demoName))
    return Lab.start({
      name: demoName,
      hosts: ["mirror", "cp1", "w1", "w2"],
      source,
      kubernetesVersion,
      unhurried: true,
    });
  say("using the demo lab that is already running");
  const lab = Lab.attach(demoName);
  await together(lab.hosts.map((host) => lab.boot(host)));
  return lab;
}

/** For the version that the stack's cluster.yaml names now. */
export async function bundleAsEdited(lab: Lab): Promise<string> {
  const { kubernetesVersion } = parse(readFileSync(join(lab.folder, "cluster.yaml"), "utf8"), { logLevel: "silent" });
  await lab.atVersions({ kubernetesVersion }, {});
  return lab.bundle({ PATH: `${lab.home}/bin:${process.env.PATH}` });
}

/** Makes the bundle, starting from that of the last demo. */
async function bundle(lab: Lab): Promise<unknown> {
  const parts = [`${demoName}.bundle`, `${demoName}.lock.json`];
  const copy = (from: string, to: string) =>
    must(["cp", "-a", "--reflink=auto", ...parts.map((part) => join(from, part)), to]);
  if (parts.some((part) => existsSync(join(lab.folder, part)))) return lab.bundle();

  const recipe = { spec: lab.spec(), images: lab.standIn?.storage };
  const saved = cachePath("demo-bundle", recipe);
  if (existsSync(saved)) {
    try {
      await copy(saved, lab.folder);
      return await lab.bundle();
    } catch {
      say("the cached bundle is of no use; making a new one");
      const stale = [saved, ...parts.map((part) => join(lab.folder, part))];
      for (const path of stale) await rm(path, { recursive: true, force: true });
    }
  }
  await lab.bundle();
  await cached("demo-bundle", recipe, (folder) => copy(lab.folder, folder));
}

export async function demo(source?: Source): Promise<void> {
  const lab = await demoLab(source);
  await bundle(lab);
  await step("pulumi up", async () => {
    const code = await exitCode(lab.spawn(["pulumi", "up", "--yes"], { stdio: "inherit" }));
    if (code !== 0) throw new Error(`pulumi up exited with ${code}; the lab is still running, so you can look inside`);
  });
  await lab.saveKubeconfig();
  const facts = await step("running a pod on each worker", () => checkPods(lab));
  await lab.must(["kubectl", "wait", "nodes", "--all", "--for=condition=Ready", "--timeout=120s"]);
  console.log(`\n${await lab.must(["kubectl", "get", "nodes"])}\n${facts.join("\n")}\n${nextSteps}`);
}
