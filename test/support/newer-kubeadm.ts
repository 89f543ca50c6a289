import { readFileSync, writeFileSync } from "node:fs";
import { kubeadmPath } from "../lab/programs";

/** The real kubeadm 1.34.3 with some of its constants replaced, as a release that the table does not know has others. */
export async function newerKubeadm(file: string, changes: Record<string, string>): Promise<string> {
  const bytes = readFileSync(await kubeadmPath("1.34.3"));
  for (const [old, text] of Object.entries(changes))
    for (let at = bytes.indexOf(old); at >= 0; at = bytes.indexOf(old, at + 1)) bytes.write(text, at);
  writeFileSync(file, bytes, { mode: 0o755 });
  return file;
}
