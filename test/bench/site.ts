import { readFileSync } from "node:fs";
import { join } from "node:path";
import { outputOf } from "../lab/command";
import { Lab, type LabOptions } from "../lab/lab";
import { reviewerCommand } from "../support/reviewer";
import { seconds } from "./measure";

export const numbered = (role: string, count: number) => Array.from({ length: count }, (_, at) => `${role}${at + 1}`);

export async function withLab<T>(options: LabOptions, work: (lab: Lab) => Promise<T>): Promise<T> {
  const lab = await Lab.start(options);
  try {
    return await work(lab);
  } finally {
    await lab.down();
  }
}

export const UP = ["pulumi", "up", "--yes", "--skip-preview", "--non-interactive"];
export const PREVIEW = ["pulumi", "preview", "--expect-no-changes", "--non-interactive"];

/** A preview that could not look at a host would be quick, and would prove nothing. */
export function requireClean(output: string): void {
  if (output.includes("warning")) throw new Error(`the preview was not clean:\n${output.slice(-4000)}`);
}

export const cleanPreview = (lab: Lab, env = {}) => seconds(async () => requireClean(await lab.must(PREVIEW, { env })));

export async function requireReady(lab: Lab, count: number): Promise<void> {
  const ready = await lab.ssh("cp1", "kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes | grep -cw Ready");
  if (Number(ready.stdout) !== count) throw new Error(`${ready.stdout.trim()} of ${count} nodes are Ready`);
}

/** OpenSSH with the lab's key and the user of the spec, and otherwise as it comes. */
export const sshOptions = ({ privateKeyFile, knownHostsFile }: Lab) => [
  ...["-F", "/dev/null", "-o", "BatchMode=yes", "-o", "User=ops"],
  ...["-i", privateKeyFile, "-o", `UserKnownHostsFile=${knownHostsFile}`],
];

/** The cheapest key exchange and cipher that it has. */
export const QUICK_SSH = ["-o", "KexAlgorithms=curve25519-sha256", "-o", "Ciphers=aes128-gcm@openssh.com"];

/** Its exit code says that all was checked, and is clean. */
export const CLEAN_REVIEW = ["--baseline=site.json", "--fail-on=warning"];
export const reviewFromBaseline = (lab: Lab) => lab.must(...reviewerCommand(lab, ...CLEAN_REVIEW));

export const stateIn = (lab: Lab) => readFileSync(join(lab.home, "state.json"));

export const on = async (lab: Lab, host: string, script: string, input?: string) =>
  outputOf([script], await lab.ssh(host, script, { input }));
