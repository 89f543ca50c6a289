import { Argument, Command, Option } from "commander";
import { codeOf, Failure, messageOf, VERSION } from "../base";
import { BACKUP_PASSPHRASE } from "../spec/names";
import { closeJumps } from "../ssh/jumps";
import { note } from "./terminal";

const MODULES = {
  "backup/backup": (): typeof import("./backup/backup") => require("./backup/backup"),
  bundle: (): typeof import("./bundle") => require("./bundle"),
  doctor: (): typeof import("./doctor") => require("./doctor"),
  "review/baseline": (): typeof import("./review/baseline") => require("./review/baseline"),
  "review/drift": (): typeof import("./review/drift") => require("./review/drift"),
  images: (): typeof import("./images") => require("./images"),
  init: (): typeof import("./init") => require("./init"),
  "kubeconfig/kubeconfig": (): typeof import("./kubeconfig/kubeconfig") => require("./kubeconfig/kubeconfig"),
  lock: (): typeof import("./lock") => require("./lock"),
  mirror: (): typeof import("./mirror") => require("./mirror"),
  plan: (): typeof import("./plan") => require("./plan"),
  "reboot/reboot": (): typeof import("./reboot/reboot") => require("./reboot/reboot"),
  "backup/restore": (): typeof import("./backup/restore") => require("./backup/restore"),
  "readdress/readdress": (): typeof import("./readdress/readdress") => require("./readdress/readdress"),
};

type Action = (...args: unknown[]) => Promise<void>;

/** A command's code is loaded when it runs, since loading all of them takes longer than most take. */
function from<M extends keyof typeof MODULES>(module: M, name: keyof ReturnType<(typeof MODULES)[M]>): Action {
  return (...args) => (MODULES[module]() as Record<typeof name, Action>)[name](...args);
}

/** A command with examples, which its help and the manual both show. */
export class AirlockCommand extends Command {
  examples: string[] = [];

  override createCommand(name?: string): AirlockCommand {
    return new AirlockCommand(name);
  }

  /** The summary is the line in the list of commands. The details follow it in the command's own help. */
  subcommand(name: string, summary: string, details: string = ""): AirlockCommand {
    return this.command(name).summary(summary).description(`${summary}. ${details}`.trim());
  }

  withExamples(...examples: string[]): this {
    this.examples = examples;
    return this.addHelpText("after", ["", "Examples:", ...examples.map((line) => `  ${line}`)].join("\n"));
  }
}

const specFile = (): Argument => new Argument("[file]", "the cluster spec").default("cluster.yaml");
const BUNDLE = "a bundle, or the cluster spec that names it";
const specOrBundle = (): Argument => new Argument("[path]", BUNDLE).default("cluster.yaml");
const format = (...choices: string[]): Option =>
  new Option("--format <format>", "the output format").choices(choices).default(choices[0]);
const KEY = ["--key <file>", "require a signature that this public key verifies (default: publicKeyFile)"] as const;
const HASH = ["--hash-blobs", "also download and hash every blob in the mirror, to find corrupt ones"] as const;
const STACK = ["-s, --stack <name>", "the Pulumi stack (default: the selected stack)"] as const;
const PROJECT_OF_SPEC = ["-C, --cwd <folder>", "the Pulumi project's folder (default: the spec's folder)"] as const;
const PROJECT = ["-C, --cwd <folder>", "the Pulumi project's folder (default: the current folder)"] as const;
const UPDATE = [
  "--update [names...]",
  "look up these images, binaries or files again instead of following the lock, or all of them if you name none; put this option last",
] as const;
const SIGN = ["--sign <key>", "sign the lock with this private key; put its password in COSIGN_PASSWORD"] as const;

function addProjectCommands(parent: AirlockCommand): void {
  parent
    .subcommand(
      "init",
      "Create a Pulumi project for a cluster",
      "It writes a sample cluster.yaml and creates a stack. In an existing project, it only adds Airlock's plugin.",
    )
    .argument("[folder]", "the project's folder", ".")
    .option("--name <name>", "the name of the project and its cluster (default: the folder's name)")
    .option("--backend <url>", "where Pulumi stores its state, as a file:// or s3:// URL (default: file://./state)")
    .option("-s, --stack <name>", "the name of the stack to create", "site")
    .withExamples("airlock init", "airlock init --name edge --backend file:///srv/pulumi-state")
    .action(from("init", "init"));
  parent
    .subcommand(
      "plan",
      "Validate a cluster spec, and print the images and files that it would install",
      "It needs no machine, key or network.",
    )
    .addArgument(specFile())
    .option("--json", "print JSON, with secrets masked")
    .withExamples("airlock plan", "airlock plan edge.yaml --json")
    .action(from("plan", "plan"));
  parent
    .subcommand(
      "lock",
      "Write the lock file, with the digest of every image and binary",
      "It needs access to the upstream sources, but downloads no image layers and writes no bundle.",
    )
    .addArgument(specFile())
    .option(...UPDATE)
    .option(...SIGN)
    .withExamples("airlock lock", "airlock lock --update")
    .action(from("lock", "lock"));
}

function addReviewCommands(parent: AirlockCommand): void {
  parent
    .subcommand(
      "drift",
      "Report changes that were made outside Pulumi",
      "It runs a preview, or with --baseline needs no Pulumi at all, and changes nothing. It exits with 0 if there is no drift, 2 if there is, and 1 if something could not be checked.",
    )
    .addOption(format("text", "json", "markdown", "html", "prometheus"))
    .addOption(
      new Option("--fail-on <level>", "with warning, also exit with 2 on warnings and pending changes")
        .choices(["drift", "warning"])
        .default("drift"),
    )
    .option("--out <file>", "write the report to this file")
    .option(...STACK)
    .option(...PROJECT)
    .addOption(
      new Option(
        "--baseline <files...>",
        "review the site of each of these files; it needs --key, and no state",
      ).conflicts(["stack", "cwd"]),
    )
    .option("--key <file>", "log in as the user airlock-review, with the private key of drift.reviewerKey")
    .option(...HASH)
    .withExamples(
      "airlock drift",
      "airlock drift --format html --out drift.html",
      "airlock drift --baseline sites/*.baseline.json --key reviewer",
    )
    .action(from("review/drift", "drift"));
  parent
    .subcommand(
      "baseline",
      "Write what the stack wants to a file with no secret in it",
      "airlock drift --baseline reviews a site from that file. Write it again after each pulumi up that changes the stack.",
    )
    .requiredOption("--out <file>", "the baseline to write")
    .option("--name <name>", "what reports call the site (default: the cluster's name)")
    .option(...STACK)
    .option(...PROJECT)
    .withExamples("airlock baseline --out edge.baseline.json")
    .action(from("review/baseline", "baseline"));
}

function addClusterCommands(parent: AirlockCommand): void {
  parent
    .subcommand(
      "doctor",
      "Run the preflight checks on every machine",
      "It changes nothing, and needs no lock, bundle or stack. It exits with 1 if it finds a problem.",
    )
    .addArgument(specFile())
    .option(
      "--report [archive]",
      "also save a support archive of configs and logs, with secrets masked (default: NAME-support.tar.gz)",
    )
    .withExamples("airlock doctor", "airlock doctor cluster.yaml --report support.tar.gz")
    .action(from("doctor", "doctor"));
  parent
    .subcommand(
      "backup",
      "Back up etcd and the cluster's keys to a file",
      "The file gives full access to the cluster, and is encrypted only with --encrypt or --recipient.",
    )
    .addArgument(specFile())
    .requiredOption("--out <file>", "the backup file to write, which must not exist yet")
    .option("--encrypt", `encrypt the backup with the passphrase in ${BACKUP_PASSPHRASE}`)
    .option("--recipient <keys...>", "encrypt the backup to these age public keys; put this option last")
    .withExamples("airlock backup --out edge.backup --encrypt")
    .action(from("backup/backup", "backup"));
  parent
    .subcommand(
      "restore",
      "Reset the control planes, and rebuild them from a backup",
      "Without --yes it is a dry run: it verifies the backup, says what would happen, and exits with 1.",
    )
    .addArgument(specFile())
    .requiredOption(
      "--from <path>",
      "a backup file, or NODE:/path for a snapshot or a scheduled backup on a machine of the site",
    )
    .option("--yes", "really restore; everything written to the cluster since the backup is lost")
    .option("--identity <file>", "the age private key that decrypts the backup")
    .option("--no-snapshot", "do not take a snapshot of the current cluster first")
    .option("--no-up", "stop after the reset, so that you can run pulumi up yourself")
    .option(...STACK)
    .option(...PROJECT_OF_SPEC)
    .withExamples("airlock restore --from edge.backup", "airlock restore --from edge.backup --yes")
    .action(from("backup/restore", "restore"));
}

function addMaintenanceCommands(parent: AirlockCommand): void {
  parent
    .subcommand(
      "readdress",
      "Move a cluster to the new addresses in its spec",
      "Give the machines their new addresses first. Without --yes it is a dry run: it says what would happen, and exits with 1.",
    )
    .addArgument(specFile())
    .option("--yes", "really do it; the cluster may stop for some minutes")
    .option("--no-up", "stop when the cluster runs again, so that you can run pulumi up yourself")
    .option(...STACK)
    .option(...PROJECT_OF_SPEC)
    .withExamples("airlock readdress", "airlock readdress --yes")
    .action(from("readdress/readdress", "readdress"));
  parent
    .subcommand(
      "kubeconfig",
      "Write a kubeconfig with a person's own login",
      "The login has an end date, and no rights until a binding names its user or one of its groups. It cannot be revoked.",
    )
    .addArgument(specFile())
    .requiredOption("--user <name>", "the name of the person, as bindings and the audit log will have it")
    .requiredOption("--out <file>", "the kubeconfig to write, which must not exist yet")
    .option("--group <name>", "a group that the person is in; repeat it for more", (name, all: string[] = []) => [
      ...all,
      name,
    ])
    .option("--expires <when>", "when the login ends: a time such as 12h or 90d, or a date as YYYY-MM-DD", "30d")
    .option("--admin", "go on even if the user or a group may already do everything in the cluster; it grants nothing")
    .withExamples(
      "airlock kubeconfig --user alice --out alice.conf",
      "airlock kubeconfig --user bob --group developers --expires 90d --out bob.conf",
    )
    .action(from("kubeconfig/kubeconfig", "kubeconfig"));
  parent
    .subcommand(
      "reboot",
      "Drain, reboot and check nodes, as a rolling reboot",
      "It stops at a node that does not come back healthy. Run it again to resume where it stopped.",
    )
    .argument("[nodes...]", "the names of nodes, or mirror for the mirror's machine (default: every node)")
    .option("-f, --file <file>", "the cluster spec", "cluster.yaml")
    .option("--needed", "reboot only the machines that need it, as after a new kernel")
    .option("--dry-run", "make the checks and print the order, but change nothing")
    .option("--again", "do not resume an interrupted run, but reboot the machines that it had finished too")
    .option("--timeout <seconds>", "how long a machine may take to shut down and take logins again", "900")
    .withExamples("airlock reboot --needed", "airlock reboot w1 w2 --dry-run")
    .action(from("reboot/reboot", "reboot"));
}

function addBundleCommands(parent: AirlockCommand): void {
  parent
    .subcommand(
      "create",
      "Download everything that the cluster needs, and write the bundle and the lock",
      "Run it on a machine that can reach the upstream registries and download sites.",
    )
    .addArgument(specFile())
    .option(...UPDATE)
    .option(...SIGN)
    .addOption(
      new Option("--check", "only check that every source can be reached; download and write nothing").conflicts([
        "update",
        "sign",
      ]),
    )
    .withExamples("airlock bundle create --check", "airlock bundle create --sign cosign.key")
    .action(from("bundle", "create"));
  parent
    .subcommand("verify", "Check every byte of a bundle against its lock")
    .addArgument(specOrBundle())
    .option(...KEY)
    .withExamples("airlock bundle verify", "airlock bundle verify edge.bundle.tar --key cosign.pub")
    .action(from("bundle", "verify"));
  parent
    .subcommand("inspect", "List the images, binaries and files in a bundle", "The format cyclonedx gives an SBOM.")
    .addArgument(specOrBundle())
    .addOption(format("text", "json", "cyclonedx"))
    .withExamples("airlock bundle inspect edge.bundle.tar --format cyclonedx")
    .action(from("bundle", "inspect"));
  parent
    .subcommand("extract", "Copy the lock, manifests, charts and OS packages out of a bundle")
    .addArgument(specOrBundle())
    .requiredOption("--out <folder>", "the folder to write them to")
    .option("--images", "also write each image as an OCI archive, for a scanner such as syft")
    .option(...KEY)
    .withExamples("airlock bundle extract edge.bundle.tar --out extracted")
    .action(from("bundle", "extract"));
  parent
    .subcommand("delta", "Write a smaller bundle with only what is new since an earlier lock")
    .addArgument(specOrBundle())
    .requiredOption("--since <lock>", "the lock file of the bundle that the site already has")
    .requiredOption("--out <path>", "the delta to write: a folder, or a file that ends in .tar")
    .withExamples("airlock bundle delta --since old.lock.json --out delta.tar")
    .action(from("bundle", "delta"));
  parent
    .subcommand(
      "merge",
      "Merge a delta into the bundle that the site has",
      "If the base is a cluster spec and there is no --out, its lock file is replaced too.",
    )
    .argument("<base>", BUNDLE)
    .argument("<delta>", "the delta that airlock bundle delta wrote")
    .option("--out <path>", "write the merged bundle here, and leave the base unchanged")
    .option(...KEY)
    .withExamples("airlock bundle merge cluster.yaml delta.tar")
    .action(from("bundle", "merge"));
  parent
    .subcommand("split", "Split a bundle into parts that fit on small media")
    .addArgument(specOrBundle())
    .requiredOption("--size <size>", "the largest size of a part, such as 700M, 4G or 2GiB")
    .option("--out <folder>", "the folder to write the parts to (default: the one that holds the bundle)")
    .withExamples("airlock bundle split --size 4G --out parts")
    .action(from("bundle", "split"));
  parent
    .subcommand("join", "Check the parts of a split bundle, and join them")
    .argument("<list>", "the .parts.json file that airlock bundle split wrote")
    .option("--out <file>", "the .tar file to write (default: beside the parts)")
    .withExamples("airlock bundle join parts/edge.bundle.tar.parts.json --out edge.bundle.tar")
    .action(from("bundle", "joinCommand"));
}

function addImageCommands(parent: AirlockCommand): void {
  parent
    .subcommand(
      "missing",
      "List the images that a cluster's pods use or fail to pull, and that the plan lacks",
      "It asks kubectl if you give a kubeconfig or a context, or set KUBECONFIG. Otherwise it asks the spec's control planes over SSH. It exits with 2 if an image is missing.",
    )
    .addArgument(specFile())
    .option("--kubeconfig <file>", "the kubeconfig of any cluster, such as a connected one for rehearsals")
    .option("--context <name>", "the context in the kubeconfig")
    .addOption(
      new Option("--site", "ask the spec's control planes over SSH, even if KUBECONFIG is set").conflicts([
        "kubeconfig",
        "context",
      ]),
    )
    .addOption(format("yaml", "json"))
    .withExamples("airlock images missing", "airlock images missing --kubeconfig rehearsal.conf")
    .action(from("images", "missing"));
}

function addMirrorCommands(parent: AirlockCommand): void {
  parent
    .subcommand("request", "List the images that the registry's administrators must add")
    .addArgument(specFile())
    .addOption(format("text", "csv", "json"))
    .withExamples("airlock mirror request --format csv > images.csv")
    .action(from("mirror", "request"));
  parent
    .subcommand("verify", "Check that the registry has every image", "It writes nothing.")
    .addArgument(specFile())
    .option(...HASH)
    .withExamples("airlock mirror verify --hash-blobs")
    .action(from("mirror", "verify"));
  parent
    .subcommand("push", "Push the bundle's images to the registry", "It needs no Pulumi stack.")
    .addArgument(specFile())
    .option("--overwrite", "overwrite tags that point to other images")
    .option(...HASH)
    .withExamples("airlock mirror push")
    .action(from("mirror", "push"));
}

export function createProgram(): AirlockCommand {
  const program = new AirlockCommand("airlock")
    .description("Build and maintain kubeadm clusters on air-gapped machines.")
    .version(VERSION);
  addProjectCommands(program);
  addReviewCommands(program);
  addClusterCommands(program);
  addMaintenanceCommands(program);
  addBundleCommands(program.subcommand("bundle", "Create, check and transfer the bundle for an air-gapped site"));
  addImageCommands(program.subcommand("images", "Compare the planned images with those that a cluster runs"));
  addMirrorCommands(program.subcommand("mirror", "Fill or check an existing registry, the one at mirror.url"));
  return program;
}

export async function main(argv: string[]): Promise<void> {
  // A reader such as `head` may stop early.
  process.stdout.on("error", (error) => process.exit(codeOf(error) === "EPIPE" ? 0 : 1));
  try {
    await createProgram().parseAsync(argv);
  } catch (error) {
    // A system error, such as a folder that may not be written, names its own cause and path.
    if (!(error instanceof Failure) && !(error instanceof Error && "syscall" in error)) throw error;
    note(messageOf(error));
    process.exitCode = 1;
  } finally {
    await closeJumps();
  }
}
