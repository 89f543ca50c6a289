import { Command } from "commander";
import { printable } from "../node/finding";
import { codeOf, Failure, messageOf } from "../spec/failure";
import { VERSION } from "../spec/version";
import { bundleCreate } from "./bundle";
import { plan } from "./plan";

export async function main(argv: string[]): Promise<void> {
  const program = new Command("airlock")
    .description("Build and keep kubeadm clusters on machines with no internet")
    .version(VERSION);
  const file = ["[file]", "the cluster's spec", "cluster.yaml"] as const;
  program
    .command("plan")
    .description("check a spec, and print the images and files that it would install")
    .argument(...file)
    .option("--json", "print JSON")
    .action(plan);
  program
    .command("bundle")
    .description("make what is carried across the gap")
    .command("create")
    .description("gather the images and programs into the bundle, and write their digests to the lock")
    .argument(...file)
    .option("--update", "resolve every name anew, in place of following the lock")
    .action(bundleCreate);

  // A reader such as `head` may stop early.
  process.stdout.on("error", (error) => process.exit(codeOf(error) === "EPIPE" ? 0 : 1));
  try {
    await program.parseAsync(argv);
  } catch (error) {
    // A system error, such as a full disk, names its own cause and path.
    if (!(error instanceof Failure) && !(error instanceof Error && "syscall" in error)) throw error;
    process.stderr.write(`${printable(messageOf(error))}\n`);
    process.exitCode = 1;
  }
}
