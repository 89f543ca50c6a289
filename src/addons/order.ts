import { isUnknown } from "../base";
import type { AddonSource } from "../spec/schema/addon";
import { isApplied } from "./objects";
import type { Rendered } from "./render";
import { WORKLOADS } from "./stages";

// What an add-on takes from those before it in the list.

type Listed = AddonSource & { after?: string[] };

const afterOf = ({ after = [] }: Listed): string[] => (isUnknown(after) ? [] : after);

/** A pod network cannot wait for an add-on whose pods wait for the network, unless the user says that it can. */
function mayPrecede(earlier: Rendered, source: Listed, isPodNetwork: boolean): boolean {
  const hasPods = earlier.objects.some(({ kind }) => WORKLOADS.test(kind));
  return !isPodNetwork || !hasPods || earlier.isPodNetwork || afterOf(source).includes(earlier.name);
}

/** Renders each chart with the APIs of the add-ons that are deployed before it. */
export async function renderInOrder<S extends Listed, R extends Rendered | undefined>(
  sources: S[],
  render: (source: S, earlierApis: string[]) => Promise<R>,
): Promise<R[]> {
  const all: R[] = [];
  for (const source of sources) {
    const apisFor = (isPodNetwork: boolean): string[] =>
      all.flatMap((each) => (source.chart && each && mayPrecede(each, source, isPodNetwork) ? each.apis : []));
    const first = await render(source, apisFor(source.podNetwork === true));
    const isSettled = !first?.isPodNetwork || apisFor(true).length === first.earlierApis.length;
    all.push(isSettled ? first : await render(source, apisFor(true)));
  }
  return all;
}

/** The names of the add-ons that one waits for: those in its `after`, and the earlier ones that define its objects. */
export function prerequisitesOf(source: Listed, all: Rendered[]): string[] {
  const own = all.find(({ name }) => name === source.name);
  if (!own) return afterOf(source);
  const used = new Set(own.objects.filter(isApplied).map(({ apiVersion, kind }) => `${apiVersion}/${kind}`));
  const defining = all
    .slice(0, all.indexOf(own))
    .filter((each) => mayPrecede(each, source, own.isPodNetwork) && each.apis.some((api) => used.has(api)));
  return [...afterOf(source), ...defining.map(({ name }) => name)];
}
