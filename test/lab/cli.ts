import { rm } from "node:fs/promises";
import { Command, Option } from "commander";
import { cacheFolder } from "./cache";
import { exitCode } from "./command";
import { bundleAsEdited, demo, demoLab, demoName } from "./demo";
import { machineImage } from "./hosts/machine-image";
import { Lab } from "./lab";
import { requireRoot } from "./machine";
import { buildPlugins, installPlugins } from "./operator/plugins";
import { say, step } from "./progress";

async function runAttached(lab: Lab, argv: string[]): Promise<void> {
  const child = lab.spawn(argv, { stdio: "inherit" });
  // The terminal sends Ctrl-C to the command too. Passing it on would be a second one, on which Pulumi quits at once.
  process.on("SIGINT", () => {});
  process.on("SIGTERM", () => child.kill("SIGTERM"));
  process.exitCode = await exitCode(child);
}

const sourceOption = () =>
  new Option("--source <source>", "where programs and images come from").choices(["official", "packages"]);

const program = new Command("lab")
  .description("Real hosts with no route out, on this machine")
  .enablePositionalOptions()
  .addOption(sourceOption());

program
  .command("demo")
  .description("boot four hosts, run pulumi up, check the cluster and leave it running")
  .addOption(sourceOption())
  .action((_, command: Command) => demo(command.opts().source ?? program.opts().source));

program
  .command("start")
  .description("boot the demo's four hosts and write a cluster.yaml for them, and build nothing")
  .option("--kubernetes <version>", "the version for that cluster.yaml")
  .action(async ({ kubernetes }: { kubernetes?: string }) => {
    const { folder } = await demoLab(program.opts().source, kubernetes);
    console.log(`The hosts are running. The stack and its cluster.yaml are in ${folder}`);
  });

program
  .command("plugins")
  .description("give the demo's operator side what add-ons need: Pulumi's Kubernetes plugin, helm and kustomize")
  .action(() => installPlugins(Lab.attach(demoName).home));

program
  .command("bundle")
  .description("run airlock bundle create for the demo's cluster.yaml, as on a connected machine")
  .action(async () => console.log((await bundleAsEdited(Lab.attach(demoName))).trimEnd()));

program
  .command("run")
  .description("run a command on the operator side, in the demo stack's folder")
  .argument("<command...>")
  .passThroughOptions()
  .action((argv: string[]) => runAttached(Lab.attach(demoName), argv));

program
  .command("ssh")
  .description("run a command, or a shell, as root on a host of the demo")
  .argument("<host>")
  .argument("[command...]")
  .passThroughOptions()
  .action((host: string, words: string[]) => {
    const lab = Lab.attach(demoName);
    return runAttached(lab, [...lab.sshCommand(host), ...(words[0] === "--" ? words.slice(1) : words)]);
  });

for (const [name, state, does] of [
  ["unplug", "down", "pull the network cable of a host of the demo"],
  ["plug", "up", "plug that cable in again"],
] as const)
  program
    .command(name)
    .description(does)
    .argument("<host>")
    .action((host: string) => Lab.attach(demoName).setLink(host, state));

program
  .command("build")
  .description("build ahead of time the programs and the virtual machine that only test:full uses")
  .action(async () => {
    await Promise.all([buildPlugins(), machineImage("debian")]);
  });

program
  .command("down")
  .description("remove every lab")
  .option("--cache", "remove the downloads and builds too")
  .action(async ({ cache }: { cache?: boolean }) => {
    requireRoot();
    for (const name of Lab.names()) await step(`removing ${name}`, () => Lab.remove(name));
    if (cache) await rm(cacheFolder, { recursive: true, force: true });
  });

program.parseAsync().catch((error: Error) => {
  say(error.message);
  process.exitCode = 1;
});
