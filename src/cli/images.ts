import { withAddonImages } from "../addons/carried";
import { runTool } from "../addons/tools";
import { expandPath, Failure, lastLines, listed, onFailure } from "../base";
import { asRelocked, readAddons } from "../bundle/addons";
import { lockIfAny } from "../bundle/lock-file";
import { planImages } from "../images/plan";
import { redirectsOf } from "../images/targets";
import { releaseOf } from "../images/versions";
import { Api } from "../kube/kubectl-api";
import { failsToPull, type MissingImage, missingImages } from "../kube/missing-images";
import { LIST_POD_IMAGES, parsePodImages } from "../kube/pod-images";
import { controlPlaneHosts } from "../preflight/site";
import { pullUrlsOf } from "../render/registry";
import { Run } from "../run/run";
import { loadClusterFile } from "../spec/file/cluster-file";
import type { LocatedSpec } from "../spec/schema/cluster";
import { failingAsCommand } from "./interruptible";
import { loadWithLogins } from "./logins";
import { note, print } from "./terminal";

interface Flags {
  kubeconfig?: string;
  context?: string;
  site?: boolean;
  format: string;
}

/** Through the user's own kubectl, which knows every kind of login that a kubeconfig can have. */
function askKubectl({ kubeconfig, context }: Flags): Promise<string> {
  const flags = [kubeconfig && `--kubeconfig=${expandPath(kubeconfig)}`, context && `--context=${context}`];
  const command = ["kubectl", ...flags.filter((each) => typeof each === "string"), "--request-timeout=30s"];
  return runTool([[...command, ...LIST_POD_IMAGES]], "cannot list the cluster's pods", {
    seconds: 300,
    fix: "check that `kubectl get pods --all-namespaces` works with that kubeconfig, or add --site to ask the spec's control planes over SSH",
  }).catch(
    onFailure(({ what, reason = "", fix }) => {
      // kubectl falls back to this address, and logs each of its tries.
      const cause = reason.includes("localhost:8080")
        ? "the kubeconfig names no cluster, or is no kubeconfig"
        : lastLines(reason, 1);
      throw new Failure(what, cause, fix);
    }),
  );
}

function askSite(spec: LocatedSpec): Promise<string> {
  const ask = async (run: Run): Promise<string> =>
    (await Api.find(controlPlaneHosts(spec).map(run.connect))).run("list the pods", LIST_POD_IMAGES);
  return failingAsCommand(Run.during({}, ask));
}

function asYaml(missing: MissingImage[]): string {
  const entries = missing.flatMap(({ image, pods, failsToPull }) => [
    `    # ${failsToPull ? "cannot be pulled for" : "used by"} ${listed(pods)}`,
    `    - ${image}`,
  ]);
  return ["images:", "  extra:", ...entries].join("\n");
}

export async function missing(file: string, flags: Flags): Promise<void> {
  const isSite = flags.site || !(flags.kubeconfig || flags.context || process.env.KUBECONFIG);
  const spec = isSite ? loadWithLogins(file) : loadClusterFile(file);
  const { mirror, images } = spec;
  const policy = withAddonImages(images, (await readAddons(spec.addons, spec)).map(asRelocked));
  const [url] = pullUrlsOf(mirror);
  const plan = planImages(releaseOf(spec.kubernetesVersion, lockIfAny(spec.lock)?.kubernetes), policy, url);
  const used = parsePodImages(await (isSite ? askSite(spec) : askKubectl(flags)));
  const found = missingImages(used, {
    ...{ plan, passThrough: images.passThrough, built: images.fromDocker.map(({ image }) => image) },
    ...(url && { mirror: { host: new URL(url).host, redirect: redirectsOf(plan, policy, url) } }),
  });
  const pods = new Set(used.map(({ namespace, pod }) => `${namespace}/${pod}`)).size;
  const asked = `${pods} ${pods === 1 ? "pod" : "pods"} ${isSite ? `of ${spec.name}` : "through kubectl"}`;
  if (flags.format === "json") print(JSON.stringify(found, null, 2));
  else if (found.length > 0) print(asYaml(found));
  const named = new Set(found.flatMap((each) => each.pods));
  const stuck = used
    .filter(failsToPull)
    .map(({ namespace, pod }) => `${namespace}/${pod}`)
    .filter((name) => !named.has(name));
  if (stuck.length > 0)
    note(
      `Warning: ${listed([...new Set(stuck)])} cannot pull an image that the plan has. Bring the bundle up to date, and run pulumi up. If the image is from a registry in images.passThrough, check that registry instead.`,
    );
  if (found.length === 0) return note(`Checked ${asked}. The plan has all their images.`);
  note(`Checked ${asked}. The plan lacks ${found.length} of their images.`);
  note(`Add them to images.extra in ${file}, then run \`airlock bundle create\` on the connected machine.`);
  process.exitCode = 2;
}
