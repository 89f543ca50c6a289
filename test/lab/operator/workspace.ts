import { copyFile, link, mkdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { parse } from "yaml";
import { checkout } from "../cache";
import { hasLanguageHost } from "./pulumi";

/** Makes a lab's stack and its `airlock` command those of a built checkout, as an update of the package would. */
export async function installAirlock(lab: string, from: string): Promise<void> {
  const parts = ["bin", "dist", "node_modules"].map((part) => [part, `stack/${part}`]);
  for (const [part, place] of [...parts, ["bin/airlock", "bin/airlock"]]) {
    await rm(join(lab, place), { force: true });
    await symlink(join(from, part), join(lab, place));
  }
}

/** Lays out the operator's programs, Pulumi's backend and the stack's folder inside a lab's folder. */
export async function createWorkspace(lab: string, programs: { pulumi: string; kubectl: string }): Promise<void> {
  for (const part of ["bin", "home", "backend", "scripts", "stack"]) await mkdir(join(lab, part), { recursive: true });
  for (const file of ["Pulumi.yaml", "stack.js"]) await copyFile(join(checkout, file), join(lab, "stack", file));
  await installAirlock(lab, checkout);
  // The SDK warns on every run if it finds none.
  await writeFile(join(lab, "stack/package.json"), '{ "private": true }\n');

  // kubectl.sh watches this link to learn that the stack has changed.
  const project = parse(await readFile(join(checkout, "Pulumi.yaml"), "utf8")).name;
  await symlink(join(lab, "backend/.pulumi/stacks", project, "dev.json"), join(lab, "state.json"));

  const add = (name: string, target: string) => symlink(target, join(lab, "bin", name));
  await add("node", process.execPath);
  await add("kubectl", join(__dirname, "kubectl.sh"));
  await add("real-kubectl", programs.kubectl);

  const pulumi = join(programs.pulumi, "pulumi");
  if (hasLanguageHost(programs.pulumi)) return add("pulumi", pulumi);
  // Pulumi warns about a language host that is not beside its own file, and it sees through symbolic links.
  await link(pulumi, join(lab, "bin/pulumi")).catch(() => copyFile(pulumi, join(lab, "bin/pulumi")));
  await add("pulumi-language-nodejs", join(__dirname, "language-host.js"));
}

/** The caller's environment, less whatever leads out of the lab or to the user's own Pulumi. */
export function operatorEnvironment(lab: string): NodeJS.ProcessEnv {
  const kept = Object.entries(process.env).filter(([name]) => !/_proxy$|^SSH_AUTH_SOCK$|^PULUMI_/i.test(name));
  return {
    ...Object.fromEntries(kept),
    PATH: [join(lab, "bin"), process.env.PATH].join(delimiter),
    HOME: join(lab, "home"),
    KUBECONFIG: join(lab, "stack/kubeconfig"),
    PULUMI_BACKEND_URL: pathToFileURL(join(lab, "backend")).href,
    PULUMI_CONFIG_PASSPHRASE: "airlock-lab",
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
    PULUMI_HOME: join(lab, "home/.pulumi"),
    PULUMI_SKIP_UPDATE_CHECK: "true",
  };
}
