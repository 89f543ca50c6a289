import { doubtsAbout, unlockedWarnings, withAddonImages } from "../addons/carried";
import { locationOf, type Rendered } from "../addons/render";
import { assignRanges, groupBy, isUrl, MASK, pathExists, printable, Secrets, sortedBy } from "../base";
import { asRelocked, fallbackNotes, isInBundle, readAddons } from "../bundle/addons";
import { lockIfAny } from "../bundle/lock-file";
import { exemptingCluster } from "../components/internal/no-proxy";
import { clusterNode, clusterSettings, runtimeSettings, workerSettings } from "../components/internal/settings";
import { isText, type ManagedFile } from "../files/managed";
import { API_SERVER_FILES } from "../files/places";
import { problemsOf, warningsOf } from "../images/compatibility";
import { withLockedRuntimes } from "../images/downloads";
import { containerdFor } from "../images/lock";
import { coreImages, type PlannedImage, planImages } from "../images/plan";
import { podNetworksIn, secondNetwork } from "../images/pod-networks";
import { preloadedNames } from "../images/preload";
import { redirectsOf } from "../images/targets";
import { type Release, releaseOf } from "../images/versions";
import { endpointIn } from "../preflight/site";
import { type Role, withKubelet } from "../render/cluster-settings";
import { renderMember } from "../render/member";
import { renderPodRoutes, routesAmong } from "../render/network";
import { describeOs } from "../render/os";
import { mirrorUser, pullUrlsOf } from "../render/registry";
import { renderGeneration, renderRuntime } from "../render/runtime";
import type { MirrorTrust } from "../runtime/driver";
import { settingWarnings } from "../spec/checks/warnings";
import { withProfile } from "../spec/cis";
import { loadClusterFile } from "../spec/file/cluster-file";
import { checkIssuerFiles, readIssuers } from "../spec/file/issuers";
import { checkClusterOsFiles, mergeOs, readOs } from "../spec/file/os";
import { SpecFailure } from "../spec/problems";
import type { ClusterSpec, MirrorSpec, RuntimeSpec } from "../spec/schema/cluster";
import { note, table } from "./terminal";

export interface Plan {
  /** `role` is `addon` for an image that an add-on names, and `foundAt` then says where. */
  images: (Pick<PlannedImage, "source" | "target" | "addon"> & { role: string; foundAt?: string[] })[];
  nodes: { name: string; files: Record<string, string> }[];
}

/** The plan needs no key or file, so it shows placeholders for the CA and the credentials. */
function trustIn(mirror: MirrorSpec): Omit<MirrorTrust, "redirect"> {
  const [url = "", ...others] = pullUrlsOf(mirror);
  const urls = { url, ...(others.length > 0 && { fallbacks: others }) };
  const pull = { username: mirrorUser("pull", mirror.loginGeneration), password: MASK };
  if (mirror.url)
    return {
      ...urls,
      ca: mirror.ca ?? (mirror.caFile && `(the certificates in ${mirror.caFile})\n`),
      pull: mirror.pull && pull,
      existing: true,
    };
  return {
    ...urls,
    ca: mirror.tls ? "(made by the first pulumi up)\n" : undefined,
    pull: mirror.anonymousPull ? undefined : pull,
  };
}

/** Users' own settings are masked before they are rendered, since a file's quoting can disguise a secret. */
function masked(spec: ClusterSpec): ClusterSpec {
  const { runtime, kubelet, patches, apiServer, controlPlanes, workers } = new Secrets().mark(
    spec,
    () => MASK,
  ) as ClusterSpec;
  const ownSettings = (nodes: ClusterSpec["workers"], hidden: ClusterSpec["workers"]): ClusterSpec["workers"] =>
    nodes.map((node, index) => ({ ...node, runtime: hidden[index]?.runtime, kubelet: hidden[index]?.kubelet }));
  return {
    ...spec,
    runtime: { ...spec.runtime, settings: runtime.settings, proxy: runtime.proxy },
    controlPlanes: ownSettings(spec.controlPlanes, controlPlanes),
    workers: ownSettings(spec.workers, workers),
    apiServer,
    kubelet,
    patches: spec.patches.map((each, index) => ({ ...each, patch: patches[index]?.patch ?? {} })),
  };
}

/** What a first `pulumi up` would install. */
export function planCluster(given: ClusterSpec, locked?: Release, addons: Rendered[] = []): Plan {
  const spec = withProfile(masked(given));
  const { name, kubernetesVersion, runtime, network } = spec;
  const trust = spec.mirror && trustIn(spec.mirror);
  const release = releaseOf(kubernetesVersion, locked);
  const images = planImages(release, spec.images, trust?.url);
  const core = coreImages(release, spec.images, trust?.url);
  const endpoint = endpointIn(spec);
  const externalEtcd = spec.externalEtcd && {
    endpoints: spec.externalEtcd.endpoints,
    ca: `(the certificates in ${spec.externalEtcd.caFile})\n`,
    certificate: `(the certificates in ${spec.externalEtcd.certFile})\n`,
    privateKey: `${MASK}\n`,
  };
  const settings = clusterSettings(
    { name, kubernetesVersion, endpoint, externalEtcd },
    { ...spec, apiServer: readIssuers(spec.apiServer) },
    core,
    spec.ignoreHostChecks,
  );
  const mirror = trust && { ...trust, redirect: redirectsOf(images, spec.images, trust.url) };

  const secrets = new Secrets();
  const entries = (files: ManagedFile[]): [string, string][] =>
    files
      .filter(isText)
      .map(({ path, text }) => [path, path.startsWith(`${API_SERVER_FILES}/`) ? `${MASK}\n` : secrets.redact(text)]);
  const pinned = preloadedNames({ plan: images, pullPolicy: spec.images.pullPolicy, hasMirror: trust !== undefined });
  const filesOf = (own: RuntimeSpec): [string, string][] => {
    const wanted = {
      ...runtimeSettings(exemptingCluster(own, spec), kubernetesVersion),
      pinned,
      sandboxImage: core.targets.pause,
      programs: [],
      mirror,
    };
    return entries(renderRuntime(wanted, renderGeneration(wanted)).files);
  };
  const sharedOs = readOs(spec.os);
  const runtimeFiles = filesOf(runtime);
  const all = sortedBy([...spec.controlPlanes, ...spec.workers], (node) => node.name);
  const names = all.map((node) => node.name);
  const ranges = network.cni === "bridge" ? Object.fromEntries(assignRanges(network.podCidr, names, {})) : undefined;
  const routesFrom = ranges && routesAmong(all, ranges);
  const plan =
    (role: Role) =>
    (node: ClusterSpec["workers"][number]): Plan["nodes"][number] => {
      const machine = {
        address: node.address,
        secondAddress: node.secondAddress,
        runtime: (node.runtime ?? runtime).kind,
      };
      const own = withKubelet(role === "worker" ? workerSettings(settings) : settings, node.kubelet);
      const member = renderMember(clusterNode(node, machine, role), own, ranges?.[node.name]);
      const routes = routesFrom ? renderPodRoutes(node.address, routesFrom(node.name)).files : [];
      return {
        name: node.name,
        files: Object.fromEntries([
          ...(node.runtime ? filesOf(node.runtime) : runtimeFiles),
          ...entries(member.files),
          ...describeOs(mergeOs(sharedOs, readOs(node.os))),
          // Not redacted: they hold only addresses, and are most of a large cluster's plan.
          ...routes.filter(isText).map(({ path, text }) => [path, text]),
        ]),
      };
    };
  const found = addons.flatMap(({ name: addon, images: own }) => own.map((each) => ({ ...each, addon })));
  const byImage = groupBy(found, ({ image }) => image);
  return {
    images: images.map(({ role, source, target, addon }) => ({
      role: addon && role === "extra" ? "addon" : role,
      source,
      target,
      addon,
      foundAt: byImage.get(source)?.flatMap((each) => each.places.map((place) => `${each.addon}: ${place}`)),
    })),
    nodes: [...spec.controlPlanes.map(plan("control-plane")), ...spec.workers.map(plan("worker"))],
  };
}

function formatPlan({ images, nodes }: Plan): string {
  const rows = table(images.map(({ role, source, target }) => ["", role, source, `-> ${target}`])).split("\n");
  const origin = ([first, ...others]: string[] = []): string[] =>
    first ? [`      found in ${printable(first)}${others.length > 0 ? `, and ${others.length} more` : ""}`] : [];
  const out = ["Images", ...rows.flatMap((row, index) => [row, ...origin(images[index]?.foundAt)])];
  // A file that several nodes share is printed once.
  const files = nodes.flatMap(({ name, files }) => Object.entries(files).map(([path, text]) => ({ name, path, text })));
  for (const same of groupBy(files, ({ path, text }) => `${path}\0${text}`).values()) {
    const { path, text = "" } = same[0] ?? {};
    const where =
      same.length > 1 && same.length === nodes.length ? "every node" : same.map(({ name }) => name).join(", ");
    out.push("", `${path} on ${where}`, text.trimEnd().replace(/^(?=.)/gm, "  "));
  }
  return out.join("\n");
}

export async function plan(file: string, { json }: { json?: boolean }): Promise<void> {
  const spec = loadClusterFile(file);
  const hasBundle = pathExists(spec.bundle);
  const unseen = spec.addons.filter((each) => !hasBundle && isInBundle(each) && isUrl(locationOf(each)));
  for (const { name } of unseen) note(`The images of the add-on ${name} are not listed until a bundle holds it.`);
  const seen = spec.addons.filter((each) => !unseen.includes(each));
  const addons = (await readAddons(seen, spec)).map(asRelocked);
  for (const text of fallbackNotes(seen)) note(text);
  const images = withAddonImages(spec.images, addons);
  const lock = lockIfAny(spec.lock);
  const whole = withLockedRuntimes({ ...spec, images }, containerdFor(lock));
  const networks = podNetworksIn(planImages(releaseOf(spec.kubernetesVersion, lock?.kubernetes), images));
  const isChecked = spec.network.cni === "bridge" && !spec.ignoreHostChecks.includes("network");
  const twice = (isChecked ? networks.addons : []).map((name) => secondNetwork(name).join("; "));
  // With a lock the cluster may be running already, which only a preview can tell.
  const problems = [
    ...problemsOf(whole, lock?.kubernetes),
    ...checkClusterOsFiles(spec),
    ...checkIssuerFiles(spec),
    ...(lock ? [] : twice).map((message) => ({ path: ["network", "cni"], message })),
  ];
  if (problems.length > 0) throw new SpecFailure(file, problems);
  const aboutImages = [...doubtsAbout(spec.images, addons), ...unlockedWarnings(spec.images, addons)];
  for (const warning of [...settingWarnings(spec), ...twice, ...warningsOf(whole, lock), ...aboutImages])
    note(`Warning: ${warning}`);
  const planned = planCluster(whole, lock?.kubernetes, addons);
  process.stdout.write(`${json ? JSON.stringify(planned, null, 2) : formatPlan(planned)}\n`);
}
