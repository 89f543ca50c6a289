import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { isMap, isSeq, parseDocument } from "yaml";
import { Failure, isTree, readText } from "../base";
import { writeWhole } from "../bundle/whole-file";
import { namesPlugin, projectFileIn } from "../spec/file/project-file";
import { name as nameSchema } from "../spec/schema/values";
import { PASSPHRASE_FILE, PLUGIN, projectFiles, STATE_FOLDER } from "./init-files";
import { askPulumi } from "./pulumi";
import { note, print } from "./terminal";

interface InitFlags {
  name?: string;
  backend?: string;
  stack: string;
}

const PACKAGE = resolve(__dirname, "../..");
const sdkFolder = (): string => dirname(require.resolve("@pulumi/pulumi/package.json"));

/** Links this very copy, since the package is in no registry and a site has none. `npm install` may replace the links. */
function link(folder: string): void {
  for (const [name, target] of Object.entries({ "pulumi-airlock": PACKAGE, "@pulumi/pulumi": sdkFolder() })) {
    const path = join(folder, "node_modules", name);
    if (existsSync(path)) continue;
    mkdirSync(dirname(path), { recursive: true });
    symlinkSync(target, path, "junction");
  }
  const command = join(folder, "node_modules/.bin/airlock");
  if (existsSync(command) || process.platform === "win32") return;
  mkdirSync(dirname(command), { recursive: true });
  symlinkSync("../pulumi-airlock/bin/airlock", command);
}

async function addEntry(file: string): Promise<void> {
  const document = parseDocument(readText(file, "the project"), { prettyErrors: false });
  const refuse = (reason: string): Failure =>
    new Failure(`cannot add the plugin to ${file}`, reason, "correct it and try again");
  const project: unknown = document.errors.length === 0 && document.toJS();
  if (!isTree(project)) throw refuse("it is not a YAML map");
  if (namesPlugin(project, PLUGIN.name)) return print(`${file} names the plugin already.`);
  const [plugins, providers] = [document.get("plugins"), document.getIn(["plugins", "providers"])];
  if ((plugins && !isMap(plugins)) || (providers && !isSeq(providers))) throw refuse("plugins.providers is not a list");
  if (isSeq(providers)) providers.add(document.createNode(PLUGIN));
  else if (isMap(plugins)) plugins.set("providers", document.createNode([PLUGIN]));
  else document.set("plugins", document.createNode({ providers: [PLUGIN] }));
  const text = document.toString({ lineWidth: 0 });
  await writeWhole(file, readFileSync(file).includes("\r\n") ? text.replaceAll("\n", "\r\n") : text);
  print(`Added the plugin to ${file}.`);
}

function nameFor(folder: string): string {
  const folderName = basename(resolve(folder)).toLowerCase();
  return folderName.match(/[a-z0-9]+/g)?.join("-") || "edge";
}

function checkFlags(
  folder: string,
  { name = nameFor(folder), backend = `file://./${STATE_FOLDER}` }: InitFlags,
): { name: string; backend: string } {
  const problem = nameSchema.safeParse(name).error?.issues[0]?.message;
  if (problem) throw new Failure(`${name} cannot be a cluster's name`, `it ${problem}`, "give another with --name");
  if (/^(file|s3):\/\/[^@\s]+$/.test(backend)) return { name, backend };
  throw new Failure(
    "--backend must be a file:// or s3:// address with no credentials in it",
    undefined,
    "write it like s3://state?endpoint=https://minio.site&s3ForcePathStyle=true",
  );
}

function makeStack(folder: string, stack: string): void {
  const { PULUMI_BACKEND_URL, PULUMI_CONFIG_PASSPHRASE } = process.env;
  if (PULUMI_BACKEND_URL) note("PULUMI_BACKEND_URL is set, and wins over the backend in Pulumi.yaml.");
  if (PULUMI_CONFIG_PASSPHRASE) note(`PULUMI_CONFIG_PASSPHRASE is set, and wins over ${PASSPHRASE_FILE}.`);
  try {
    const env = { ...process.env, PULUMI_CONFIG_PASSPHRASE_FILE: resolve(folder, PASSPHRASE_FILE) };
    askPulumi(["stack", "init", "--secrets-provider=passphrase", "--", stack], folder, env);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    note(`No stack was made: ${error.reason}\nAfter \`. ./offline.sh\`, run \`pulumi stack init ${stack}\`.`);
  }
}

export async function init(folder: string, flags: InitFlags): Promise<void> {
  const existing = projectFileIn(folder);
  if (existing) {
    await addEntry(existing);
    if (!existsSync(join(folder, PLUGIN.path))) link(folder);
    return;
  }
  const { name, backend } = checkFlags(folder, flags);
  const dependencies = {
    "@pulumi/pulumi": require(join(sdkFolder(), "package.json")).version,
    "pulumi-airlock": `file:${relative(folder, PACKAGE).split(sep).join("/")}`,
  };
  const passphrase = randomBytes(24).toString("base64url");
  const files = { [PASSPHRASE_FILE]: passphrase, ...projectFiles({ name, backend, dependencies }) };
  for (const [file, text] of Object.entries(files)) {
    const path = join(folder, file);
    mkdirSync(dirname(path), { recursive: true });
    if (!existsSync(path)) writeFileSync(path, text, { flag: "wx", mode: file === PASSPHRASE_FILE ? 0o600 : 0o666 });
    else if (file === ".gitignore") appendFileSync(path, `\n${text}`);
    else if (file !== "package.json") note(`Kept the ${file} that was there.`);
  }
  if (!flags.backend) mkdirSync(join(folder, STATE_FOLDER), { recursive: true, mode: 0o700 });
  link(folder);
  makeStack(folder, flags.stack);
  print(`Made the project ${name}. Keep a copy of ${PASSPHRASE_FILE}: the state's secrets are lost without it. In its folder, run:

  . ./offline.sh
  pulumi preview`);
}
