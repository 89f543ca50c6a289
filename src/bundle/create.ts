import { formatReference, inScratchFolder, orUndefined, parseReference, pathExists, repositoryOf } from "../base";
import { problemsOf, warningsOf } from "../images/compatibility";
import { describeDownload } from "../images/downloads";
import { formatLock, type Lock, parseLock } from "../images/lock";
import { etcdVersionOf, isOnTheWay, refuseEtcdStep, refuseStep, staleOverrides } from "../images/upgrade-path";
import type { Meter } from "../oci/meter";
import { Http } from "../oci/registry/http";
import { SpecFailure } from "../spec/problems";
import type { LocatedSpec } from "../spec/schema/cluster";
import { KIND_NAMES } from "./attachments";
import { Bundle } from "./bundle";
import { contentsOf } from "./contents";
import { gather } from "./gather/all";
import { etcdIn } from "./gather/release";
import { readSignedLock, type SignedLock, writeLock } from "./lock-file";
import { readPrivateKey, requireSignature, signText } from "./signature";
import { Store } from "./store";

export interface LockOptions {
  /** Resolves these names again instead of following the lock. `true` means all names. */
  update?: true | string[];
  /** A private key's file. */
  sign?: string;
  meter: Meter;
  note(text: string): void;
}

/** Whether `--update given` selects `name`: a binary, a file, or an image in any spelling, with or without its tag. */
function isSelected(given: string, name: string): boolean {
  const [reference, full] = [given, name].map((each) => orUndefined(() => parseReference(each)));
  const named = reference && (/[:@][^/]*$/.test(given) ? formatReference(reference) : repositoryOf(reference));
  return given === name || Boolean(full && name.includes("/") && [name, repositoryOf(full)].includes(named ?? ""));
}

function digestsIn(lock?: Lock): Map<string, string> {
  return new Map([
    ...(lock?.images ?? []).map(({ source, sourceDigest }) => [source, sourceDigest] as const),
    ...(lock?.images ?? []).flatMap(({ source, attachments = [] }) =>
      attachments.map((each) => [`the ${KIND_NAMES[each.kind]} ${each.digest} of ${source}`, each.digest] as const),
    ),
    ...(lock?.binaries ?? []).map((each) => [describeDownload(each), each.digest] as const),
    ...(lock?.files ?? []).map(({ kind, name, digest }) => [`the ${kind} ${name}`, digest] as const),
  ]);
}

function noteChanges(before: Lock, after: Lock, note: LockOptions["note"]): void {
  const [was, is] = [digestsIn(before), digestsIn(after)];
  for (const name of new Set([...is.keys(), ...was.keys()])) {
    if (!was.has(name)) note(`Added ${name}`);
    else if (!is.has(name)) note(`Dropped ${name}`);
    else if (was.get(name) !== is.get(name)) note(`Changed ${name} from ${was.get(name)} to ${is.get(name)}`);
  }
}

/** Notes only, never failures: the earlier lock is the only clue to what the site runs, and it may be from a test. */
function noteUpgrade(
  { name, images, upgrade, externalEtcd }: LocatedSpec,
  before: Lock | undefined,
  after: Lock,
): string[] {
  const [from, to] = [before?.kubernetes.version, after.kubernetes.version];
  const [was, is] = [etcdIn(before), etcdIn(after)];
  const via = after.kubernetes.etcdVia;
  const hasWay = after.images.some(({ source }) => isOnTheWay(etcdVersionOf(source), was, is));
  const steps = [
    ...refuseStep(name, from, to),
    ...refuseEtcdStep(name, was && !externalEtcd && !hasWay ? [was] : [], is, upgrade.allowEtcdJump),
  ];
  // An older etcd or CoreDNS is often deliberate, so it is mentioned only when the Kubernetes version changes.
  const overrides = Object.entries(images.overrides).filter(
    ([role]) => (from ?? to) !== to || role.startsWith("kube-"),
  );
  return [
    ...(via && via !== before?.kubernetes.etcdVia
      ? [`The upgrade passes through etcd ${via} on its way from ${was} to ${is}, as etcd's upgrade guide asks.`]
      : []),
    ...steps.map(({ message }) => `A site that runs the last lock will refuse this one. ${message}`),
    ...staleOverrides(after.kubernetes, { overrides: Object.fromEntries(overrides) }).map(({ message }) => message),
  ];
}

async function resolve(
  spec: LocatedSpec,
  specFile: string,
  options: LockOptions,
  open: () => Promise<Store>,
  complete: boolean,
): Promise<[SignedLock, Store]> {
  const { update = [], meter } = options;
  const key = options.sign === undefined ? undefined : readPrivateKey(options.sign);
  if (key && spec.publicKeyFile)
    requireSignature(`what ${options.sign} signs`, "", signText("", key), spec.publicKeyFile);
  // Read even for an update, so that a file which is not ours to replace is refused.
  const old = pathExists(spec.lock) ? readSignedLock(spec.lock) : undefined;
  const told = new Set<string>();
  const note = (text: string): void => void (told.has(text) || (told.add(text) && options.note(text)));
  const unused = new Set(update === true ? [] : update);
  const isUpdated = (name: string): boolean =>
    update === true || update.filter((given) => isSelected(given, name) && (unused.delete(given) || true)).length > 0;

  const store = await open();
  const gathering = {
    store,
    http: new Http({ proxy: true }),
    sites: spec.upstream.sites,
    lock: old?.lock,
    isUpdated,
    complete,
    note,
  };
  const text = formatLock(await gather(gathering, spec, specFile, meter));
  const lock = parseLock(text, spec.lock);
  const problems = problemsOf(spec, lock.kubernetes);
  if (problems.length > 0) throw new SpecFailure(specFile, problems);
  for (const name of unused) note(`--update ${name} matches nothing in the lock.`);
  if (old) noteChanges(old.lock, lock, note);
  for (const text of noteUpgrade(spec, old?.lock, lock)) note(text);
  for (const warning of warningsOf(spec, lock)) note(`Warning: ${warning}`);
  const signature = key ? signText(text, key) : old?.text === text ? old.signature : undefined;
  if (!signature && (old?.signature || spec.publicKeyFile))
    note("This lock is not signed. Add --sign KEY before it leaves for the site.");
  return [{ lock, text, signature }, store];
}

/** Writes the lock alone. It reads images' manifests, and not their layers. */
export function createLock(spec: LocatedSpec, specFile: string, options: LockOptions): Promise<Lock> {
  return inScratchFolder(async (folder) => {
    const bundle = await Bundle.open(spec.bundle).catch(() => undefined);
    const open = (): Promise<Store> => Store.open(folder, options.meter, bundle ? [bundle] : []);
    const [signed] = await resolve(spec, specFile, options, open, false);
    await writeLock(spec.lock, signed);
    return signed.lock;
  });
}

/** Gathers all that a cluster needs into its bundle, and writes its lock. Gives the bundle's size in bytes. */
export async function createBundle(spec: LocatedSpec, specFile: string, options: LockOptions): Promise<number> {
  const [signed, store] = await resolve(spec, specFile, options, () => Store.open(spec.bundle, options.meter), true);
  const size = await store.finish(await contentsOf(store, signed));
  await writeLock(spec.lock, signed);
  return size;
}
