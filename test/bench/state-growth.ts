import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Lab } from "../lab/lab";
import { FEW, MANY } from "./fleet";
import { type Row, rowOf } from "./measure";
import { UP } from "./site";

export const SKIPPING_CHECKPOINTS = { PULUMI_SKIP_CHECKPOINTS: "true" };

/** In KiB for each host. The kernel adds what a child has written to files to the count of its parent. */
async function writtenByChange(lab: Lab, count: number, more: object): Promise<number> {
  const backend = join(lab.home, "backend-changed");
  rmSync(backend, { recursive: true, force: true });
  cpSync(join(lab.home, `backend-${count}`), backend, { recursive: true });
  const env = { HOSTS: String(count), PULUMI_BACKEND_URL: pathToFileURL(backend).href };
  const counting = ["sh", "-ec", '"$@"; cat /proc/$$/io', "sh", ...UP];
  const output = await lab.must(counting, { env: { ...env, ...more, SETTING: "warn" } });
  await lab.must(UP, { env: { ...env, ...SKIPPING_CHECKPOINTS } });
  const bytes = Number(/^write_bytes: (\d+)/m.exec(output)?.[1]);
  if (!output.includes(`~ ${count} updated`) || !bytes) throw new Error(`no change was measured:\n${output}`);
  return bytes / 1024 / count;
}

/** What Pulumi writes while it changes one setting of containerd on every host. */
export async function stateGrowth(lab: Lab, name: string, env: object): Promise<Row> {
  const [few, many] = [await writtenByChange(lab, FEW, env), await writtenByChange(lab, MANY, env)];
  return rowOf(name, "KiB a host", { airlock: [many], "10 hosts": [few] });
}
