import { stringify } from "yaml";
import { SOURCES } from "../spec/file/secret-sources";
import { OFFLINE } from "./pulumi";

export const PLUGIN = { name: "airlock", path: "./node_modules/pulumi-airlock/bin" };
export const PASSPHRASE_FILE = ".passphrase";
export const STATE_FOLDER = "state";

interface Project {
  name: string;
  backend: string;
  dependencies: Record<string, string>;
}

const json = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;

export function clusterFile(name: string): string {
  return `# yaml-language-server: $schema=./node_modules/pulumi-airlock/schema/cluster.json
# Remove this when the machines below are yours. Then run: npx --no airlock bundle create
draft: true
name: ${JSON.stringify(name)}
kubernetesVersion: 1.37.3
bundle: ./${name}.bundle.tar
# A secret may come from elsewhere, as in  sudoPassword: !config sudo  or  !env NAME  or  !file path
ssh: { user: ops, privateKeyFile: ~/.ssh/id_ed25519 }
mirror:
  host: { address: 192.0.2.5 }
images:
  pullPolicy: IfNotPresent
  extra: []
controlPlanes:
  - { name: cp1, address: 192.0.2.11 }
workers:
  - { name: w1, address: 192.0.2.21 }
`;
}

/** JavaScript, since the TypeScript that Pulumi brings is too old, and a site cannot install another. */
const PROGRAM = `const { OfflineCluster, readClusterFile } = require("pulumi-airlock");

const spec = readClusterFile("cluster.yaml");
const cluster = new OfflineCluster(spec.name, spec);

exports.endpoint = cluster.endpoint;
exports.kubeconfig = cluster.kubeconfig;
`;

const settings = Object.entries(OFFLINE);

const SHELL = `# In this folder, before any pulumi command:  . ./offline.sh
export ${settings.map(([name, value]) => `${name}=${value}`).join(" ")}
export PULUMI_CONFIG_PASSPHRASE_FILE="$PWD/${PASSPHRASE_FILE}"
`;

const POWERSHELL = `# Before any pulumi command:  . .\\offline.ps1
${settings.map(([name, value]) => `$env:${name} = "${value}"`).join("\n")}
$env:PULUMI_CONFIG_PASSPHRASE_FILE = Join-Path $PSScriptRoot "${PASSPHRASE_FILE}"
`;

/** By path. */
export function projectFiles({ name, backend, dependencies }: Project): Record<string, string> {
  const runtime = { name: "nodejs", options: { typescript: false } };
  return {
    "Pulumi.yaml": stringify({ name, runtime, backend: { url: backend }, plugins: { providers: [PLUGIN] } }),
    "package.json": json({ name, private: true, main: "index.js", dependencies }),
    "index.js": PROGRAM,
    "cluster.yaml": clusterFile(name),
    "offline.sh": SHELL,
    "offline.ps1": POWERSHELL,
    ".gitignore": ["node_modules", PASSPHRASE_FILE, `${STATE_FOLDER}/`, "*.bundle/", "*.bundle.tar", ""].join("\n"),
    ".vscode/settings.json": json({ "yaml.customTags": SOURCES.map((kind) => `!${kind} scalar`) }),
  };
}
