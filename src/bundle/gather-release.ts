import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";
import type { LockedPackage } from "../images/lock";
import { listedTags, type Release, releaseOf } from "../images/versions";
import { Failure } from "../spec/failure";
import type { Architecture } from "../spec/schema";
import type { Gathering } from "./gathering";
import { writeWhole } from "./whole-file";

const ASK_MS = 30_000;

/** The architecture whose Linux programs this machine runs. */
export function ownArchitecture(): Architecture | undefined {
  const known: Record<string, Architecture> = { x64: "amd64", arm64: "arm64" };
  return process.platform === "linux" ? known[process.arch] : undefined;
}

async function ask({ store }: Gathering, kubeadm: LockedPackage): Promise<Release["tags"] | undefined> {
  const program = resolve(store.scratch("kubeadm"));
  await writeWhole(program, await store.open(kubeadm.files[0]?.digest ?? ""), 0o700);
  const run = (...args: string[]): Promise<string> =>
    promisify(execFile)(program, args, { timeout: ASK_MS, env: {} }).then(
      ({ stdout }) => stdout,
      () => "",
    );
  const built = /^v(\d+\.\d+\.\d+)/.exec(await run("version", "--output", "short"))?.[1];
  if (built === undefined) return undefined;
  if (built !== kubeadm.version)
    throw new Failure(
      `the kubeadm for ${kubeadm.version} is of ${built}`,
      "each release has its own images",
      "correct upstream.binaries.kubeadm, and add --update kubeadm",
    );
  // Told the version, it asks no server.
  return listedTags(await run("config", "images", "list", "--kubernetes-version", `v${built}`));
}

/** The bundle's own kubeadm has the last word on the images. `fetchKubeadm` is absent where it cannot run. */
export async function gatherRelease(
  gathering: Gathering,
  version: string,
  fetchKubeadm?: () => Promise<LockedPackage>,
): Promise<Release> {
  const known = releaseOf(version, gathering.lock?.kubernetes);
  if (known.listedBy === "kubeadm" && !(fetchKubeadm && gathering.isUpdated("kubeadm"))) return known;
  const tags = fetchKubeadm && (await ask(gathering, await fetchKubeadm()));
  if (tags) return { version, tags, listedBy: "kubeadm" };
  gathering.note(
    `kubeadm ${version} cannot run on this machine, so its images come from Airlock's table. ` +
      "Each node checks that with the real kubeadm before it is changed.",
  );
  return known;
}
