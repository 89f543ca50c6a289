import { Argument, Command, Option } from "commander";
import { codeOf, Failure, messageOf } from "../base/failure";
import { VERSION } from "../base/package-version";
import { BACKUP_PASSPHRASE } from "../spec/names";
import { closeJumps } from "../ssh/jumps";
import { note } from "./terminal";

interface Modules {
  "backup/backup": typeof import("./backup/backup");
  bundle: typeof import("./bundle");
  doctor: typeof import("./doctor");
  drift: typeof import("./drift");
  init: typeof import("./init");
  lock: typeof import("./lock");
  mirror: typeof import("./mirror");
  plan: typeof import("./plan");
  "backup/restore": typeof import("./backup/restore");
}

/** A command's code is loaded when it runs, since loading all of them takes longer than most take. */
function from<M extends keyof Modules>(module: M, name: keyof Modules[M]): (...args: unknown[]) => Promise<void> {
  return (...args) => require(`./${module}`)[name](...args);
}

const specFile = (): Argument => new Argument("[file]", "the cluster's spec").default("cluster.yaml");
const specOrBundle = (): Argument =>
  new Argument("[path]", "a bundle, or the spec that names it").default("cluster.yaml");
const format = (...choices: string[]): Option => new Option("--format <format>").choices(choices).default(choices[0]);
const KEY = ["--key <file>", "require a signature by this public key"] as const;
const HASH = ["--hash-blobs", "also download and hash every blob at the mirror"] as const;

function command(parent: Command, name: string, description: string, argument?: Argument): Command {
  const made = parent.command(name).description(description);
  return argument ? made.addArgument(argument) : made;
}

function locking(made: Command): Command {
  return made
    .option("--update [names...]", "resolve these images, programs or files anew, or all of them; put it last")
    .option("--sign <key>", "sign with this private key; its password is in COSIGN_PASSWORD");
}

function addBundleCommands(parent: Command): void {
  locking(command(parent, "create", "gather all that the cluster needs, and write the lock", specFile()))
    .addOption(
      new Option("--check", "only ask for every address and image; download and write nothing").conflicts([
        "update",
        "sign",
      ]),
    )
    .action(from("bundle", "create"));
  command(parent, "verify", "read every byte, and check it against the lock", specOrBundle())
    .option(...KEY)
    .action(from("bundle", "verify"));
  command(parent, "inspect", "list what a bundle holds", specOrBundle())
    .addOption(format("text", "json", "cyclonedx"))
    .action(from("bundle", "inspect"));
  command(parent, "extract", "write out the lock, manifests, charts and packages", specOrBundle())
    .requiredOption("--out <folder>", "where to write them")
    .option(...KEY)
    .action(from("bundle", "extract"));
  command(parent, "delta", "write only what is new since an earlier lock", specOrBundle())
    .requiredOption("--since <lock>", "the lock of the bundle that the site has")
    .requiredOption("--out <path>", "a folder, or a file that ends in .tar")
    .action(from("bundle", "delta"));
  command(parent, "merge", "merge a delta into its base", new Argument("<base>", "a bundle, or the spec that names it"))
    .argument("<delta>")
    .option("--out <path>", "write the result here, and leave the base as it is")
    .option(...KEY)
    .action(from("bundle", "merge"));
  command(parent, "split", "cut a bundle into parts for small media", specOrBundle())
    .requiredOption("--size <size>", "the largest part, such as 700M or 4G")
    .option("--out <folder>", "where to write the parts")
    .action(from("bundle", "split"));
  command(parent, "join", "check and join the parts of a bundle", new Argument("<list>", "the .parts.json file"))
    .option("--out <file>", "the tar to write")
    .action(from("bundle", "joinCommand"));
}

function addMirrorCommands(parent: Command): void {
  command(parent, "request", "list the images to ask its keepers for", specFile())
    .addOption(format("text", "csv", "json"))
    .action(from("mirror", "request"));
  command(parent, "verify", "check that it has every image, and write nothing", specFile())
    .option(...HASH)
    .action(from("mirror", "verify"));
  command(parent, "push", "fill it from the bundle, with no stack", specFile())
    .option("--overwrite", "move tags that hold other images")
    .option(...HASH)
    .action(from("mirror", "push"));
}

export async function main(argv: string[]): Promise<void> {
  const program = new Command("airlock")
    .description("Build and keep kubeadm clusters on machines with no internet")
    .version(VERSION);
  command(
    program,
    "init",
    "start a project, or add the plugin to one that exists",
    new Argument("[folder]").default("."),
  )
    .option("--name <name>", "of the project and its cluster; by default the folder's")
    .option("--backend <url>", "where the state is kept: file:// or s3://; by default the project's folder state")
    .option("-s, --stack <name>", "the stack to make", "site")
    .action(from("init", "init"));
  command(program, "plan", "check a spec, and print the images and files that it would install", specFile())
    .option("--json", "print JSON")
    .action(from("plan", "plan"));
  locking(command(program, "lock", "resolve every image and program to a digest", specFile())).action(
    from("lock", "lock"),
  );
  command(
    program,
    "drift",
    "review the current stack; exit with 0 if it is clean, 2 on drift, 1 if that cannot be told",
  )
    .addOption(format("text", "json", "markdown", "html"))
    .addOption(new Option("--fail-on <level>", "what exits with 2").choices(["drift", "warning"]).default("drift"))
    .option("--out <file>", "write the report here")
    .option("-s, --stack <name>")
    .option("-C, --cwd <folder>", "the Pulumi project")
    .option("--key <file>", "log in as the reviewer, with the private key of drift.reviewerKey")
    .option(...HASH)
    .action(from("drift", "drift"));
  command(program, "doctor", "run the host checks, and change nothing", specFile())
    .option("--report [archive]", "also save a support archive, with secrets taken out")
    .action(from("doctor", "doctor"));
  command(program, "backup", "save etcd and the cluster's keys", specFile())
    .requiredOption("--out <file>", "the file to write")
    .option("--encrypt", `encrypt it with the passphrase in ${BACKUP_PASSPHRASE}`)
    .option("--recipient <keys...>", "encrypt it to these age public keys; put it last")
    .action(from("backup/backup", "backup"));
  command(program, "restore", "reset the control planes, and build them anew from a backup", specFile())
    .requiredOption("--from <path>", "a backup's file, or NODE:/folder for a snapshot on a control plane")
    .option("--yes", "go ahead; without it, try the backup and say what would happen")
    .option("--identity <file>", "the age key that decrypts it")
    .option("--no-snapshot", "take no snapshot of the cluster that is replaced")
    .option("--no-up", "leave pulumi up to you")
    .option("-s, --stack <name>")
    .option("-C, --cwd <folder>", "the Pulumi project; by default the spec's folder")
    .action(from("backup/restore", "restore"));
  addBundleCommands(command(program, "bundle", "make and check what is carried across the gap"));
  addMirrorCommands(command(program, "mirror", "work with a registry that exists"));

  // A reader such as `head` may stop early.
  process.stdout.on("error", (error) => process.exit(codeOf(error) === "EPIPE" ? 0 : 1));
  try {
    await program.parseAsync(argv);
  } catch (error) {
    // A system error, such as a folder that may not be written, names its own cause and path.
    if (!(error instanceof Failure) && !(error instanceof Error && "syscall" in error)) throw error;
    note(messageOf(error));
    process.exitCode = 1;
  } finally {
    await closeJumps();
  }
}
