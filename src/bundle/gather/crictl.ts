import { Failure, onFailure } from "../../base";
import { GITHUB } from "../../files/origin";
import { type BinaryDownload, crictlDownload, nodeArchitectures, ORIGINS } from "../../images/downloads";
import { findDownload, type Lock, type LockedDownload } from "../../images/lock";
import type { ClusterSpec } from "../../spec/schema/cluster";
import { gatherBinaries } from "./binaries";
import type { Gathering } from "./download";

// No cluster needs crictl to run, and the first releases had none. So a spec or a lock that lacks it keeps working.

export interface CrictlChoice {
  packages: BinaryDownload[];
  /** The spec or the lock asks for it, so a source that fails is an error. */
  isRequired: boolean;
  /** How to get it, where it is left out. */
  advice?: string;
}

/** `others` are the spec's other downloads. `isUpdated` says that the user has asked to resolve crictl again. */
export function chooseCrictl(
  spec: ClusterSpec,
  others: BinaryDownload[],
  lock: Lock | undefined,
  isUpdated: boolean,
): CrictlChoice {
  const { binaries, sites } = spec.upstream;
  const packages = nodeArchitectures(spec).map((each) => crictlDownload(spec.kubernetesVersion, each));
  if (binaries.crictl || packages.some((each) => findDownload(lock, each))) return { packages, isRequired: true };
  const without = (advice: string): CrictlChoice => ({ packages: [], isRequired: false, advice });
  // A spec that keeps away from GitHub must not start to contact it.
  const usesGitHub = others.some(({ name }) => !binaries[name] && ORIGINS[name].url.startsWith(GITHUB));
  if (!usesGitHub && !Object.hasOwn(sites, new URL(GITHUB).host)) return without("set upstream.binaries.crictl");
  // The same spec gives the same lock, which may be signed.
  if (lock?.kubernetes.version === spec.kubernetesVersion && !isUpdated) return without("add --update crictl");
  return { packages, isRequired: false };
}

const withoutCrictl = ({ what, reason }: Failure): string =>
  `Warning: ${new Failure(`nodes get no crictl: ${what}`, reason, "set upstream.binaries.crictl, or add --update crictl once it can be downloaded").message}`;

/** For a crictl that is not required. It is locked for all architectures or for none. */
export async function tryCrictl(gathering: Gathering, { packages, advice }: CrictlChoice): Promise<LockedDownload[]> {
  if (advice) gathering.note(`Nodes get no crictl. To bundle it, ${advice}.`);
  const all = async (): Promise<LockedDownload[]> => {
    const locked: LockedDownload[] = [];
    for (const wanted of packages) locked.push(await gatherBinaries(gathering, wanted));
    return locked;
  };
  return all().catch(
    onFailure((failure) => {
      gathering.note(withoutCrictl(failure));
      return [];
    }),
  );
}
