import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { Failure, parseReference, versionIn } from "../../base";
import { etcdTagOf } from "../../images/compatibility";
import type { Lock, LockedDownload } from "../../images/lock";
import { etcdOnTheWay, etcdVersionOf, isOnTheWay } from "../../images/upgrade-path";
import { listedTags, type Release, releaseOf } from "../../images/versions";
import type { Architecture, ClusterSpec } from "../../spec/schema/cluster";
import { writeWhole } from "../whole-file";
import type { Gathering } from "./download";

const ASK_MS = 30_000;

/** The architecture whose Linux binaries this machine runs. */
export function ownArchitecture(): Architecture | undefined {
  const known: Record<string, Architecture> = { x64: "amd64", arm64: "arm64" };
  return process.platform === "linux" ? known[process.arch] : undefined;
}

async function ask({ store }: Gathering, kubeadm: LockedDownload): Promise<Release["tags"] | undefined> {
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
      `the kubeadm binary for ${kubeadm.version} reports version ${built}`,
      "each release has its own images",
      "correct upstream.binaries.kubeadm, and add --update kubeadm",
    );
  // Given the version, kubeadm does not contact the internet.
  return listedTags(await run("config", "images", "list", "--kubernetes-version", `v${built}`));
}

/** The bundle's own kubeadm has the last word on the images. `fetchKubeadm` is absent where it cannot run. */
export async function gatherRelease(
  gathering: Gathering,
  version: string,
  fetchKubeadm?: () => Promise<LockedDownload>,
): Promise<Release> {
  const locked = gathering.lock?.kubernetes;
  const isAsked = locked?.version === version && locked.listedBy === "kubeadm";
  if (isAsked && !(fetchKubeadm && gathering.isUpdated("kubeadm"))) return locked;
  const tags = fetchKubeadm && (await ask(gathering, await fetchKubeadm()));
  if (tags) return { version, tags, listedBy: "kubeadm" };
  // Tags that an earlier lock took from Airlock's table may be wrong, so only kubeadm's are reused.
  const known = releaseOf(version, isAsked ? locked : undefined);
  gathering.note(
    `kubeadm ${version} cannot run on this machine, so its images come from Airlock's table. ` +
      "Each node checks that with the real kubeadm before it is changed.",
  );
  return known;
}

export function etcdIn(lock: Pick<Lock, "images"> | undefined): string | undefined {
  const source = lock?.images.find(({ role }) => role === "etcd")?.source;
  return versionIn(source && parseReference(source).tag);
}

/** Adds the etcd that a site with the earlier lock must pass through. It stays until the Kubernetes version changes. */
export function withEtcdVia(release: Release, earlier: Lock | undefined, spec: ClusterSpec): Release {
  const tag = etcdTagOf(release, spec.images);
  const [from, to] = [etcdIn(earlier), versionIn(tag)];
  const least = etcdOnTheWay(from, to);
  const listed = spec.images.extra.map((each) => etcdVersionOf(typeof each === "string" ? each : each.image));
  if (spec.externalEtcd || spec.upgrade.allowEtcdJump || listed.some((each) => isOnTheWay(each, from, to)))
    return { ...release, etcdVia: undefined };
  const kept = earlier?.kubernetes.version === release.version ? earlier.kubernetes.etcdVia : undefined;
  // The tag is in the form of the spec's: Kubernetes adds a revision, and etcd's own repositories a "v".
  return { ...release, etcdVia: least ? tag.replace(to ?? "", least).replace(/-\d+$/, "-0") : kept };
}
