import type { Settings } from "../files/settings";
import { RUNTIMES, type RuntimeKind } from "./drivers";

/** The settings that say where a runtime keeps its containers and images. Empty for its defaults. */
export function storageOf(kind: RuntimeKind, settings: Settings | undefined): string {
  const { storage } = RUNTIMES[kind];
  return [...(settings ?? [])]
    .map(([key, value]): [string, string] => [key, value.replace(/(?<=.)\/+"$/, '"')])
    .filter(([key, value]) => storage.settings.test(key) && !storage.defaults.test(value))
    .map(([key, value]) => `${key}=${value}`)
    .sort()
    .join(" ");
}
