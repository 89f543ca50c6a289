import { memo, parseReference, type Reference, repositoryOf } from "../base";
import type { ImagePolicy } from "../spec/schema/cluster";

// Names at the mirror. `mirrorUrl` is the address that nodes pull from, with any path prefix.

type Rules = ImagePolicy["rules"];

const joined = (...parts: string[]): string => parts.join("/").split("/").filter(Boolean).join("/");

/** `name` is a registry, or a repository's full name. By default it stays whole, but a path cannot hold a port's colon. */
function pathAtMirror(name: string, rules: Rules, mirrorUrl: string): string {
  const [rule] = Object.keys(rules)
    .filter((prefix) => `${name}/`.startsWith(`${prefix}/`))
    .sort((a, b) => b.length - a.length);
  const path = rule === undefined ? name.replace(":", "-") : joined(rules[rule] ?? "", name.slice(rule.length));
  return joined(new URL(mirrorUrl).pathname, path);
}

export function targetOf(source: Reference, rules: Rules, mirrorUrl?: string, stated?: string): Reference {
  if (mirrorUrl === undefined) return source;
  const { host, pathname } = new URL(mirrorUrl);
  if (stated === undefined) return { ...source, host, path: pathAtMirror(repositoryOf(source), rules, mirrorUrl) };
  const [path = "", tag = source.tag] = stated.split(":");
  return { ...source, host, path: joined(pathname, path), tag };
}

/** A runtime redirects a registry to a folder, so that works only where the target ends in the source's own path and tag. */
export function redirectFolder(image: { source: string; target: string }): string | undefined {
  const [source, target] = [parseReference(image.source), parseReference(image.target)];
  const fits = `/${target.path}`.endsWith(`/${source.path}`) && (source.digest || source.tag === target.tag);
  return fits ? joined(target.path.slice(0, -source.path.length)) : undefined;
}

/**
 * The folders at the mirror in which a node looks for each upstream registry's images, in order.
 * The two usual registries are always there, so that no pull leaves the site.
 */
export function redirectsOf(
  plan: { source: string; target: string }[],
  { rules, passThrough = [] }: { rules: Rules; passThrough?: string[] },
  mirrorUrl: string,
): Record<string, string[]> {
  const folders = new Map<string, Set<string>>();
  const at = (host: string): Set<string> => memo(folders, host, () => new Set([pathAtMirror(host, rules, mirrorUrl)]));
  for (const host of ["docker.io", "registry.k8s.io"]) at(host);
  for (const image of plan) {
    const [known, folder] = [at(parseReference(image.source).host), redirectFolder(image)];
    if (folder !== undefined) known.add(folder);
  }
  for (const host of passThrough) folders.delete(host);
  return Object.fromEntries([...folders.keys()].sort().map((host) => [host, [...at(host)]]));
}
