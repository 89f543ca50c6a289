const STORAGE =
  /^(crio\.)?(root|state|runroot|imagestore|storage_driver|data-root|exec-root|storage-driver)$|\.snapshotter$|^features\.containerd-snapshotter$/;
const DEFAULTS =
  /^"(\/var\/lib\/(containerd|docker|containers\/storage)|(\/var)?\/run\/(containerd|docker|containers\/storage)|overlay(fs|2)?|)"$/;

export const isStorageSetting = (key: string): boolean => STORAGE.test(key);

/** The settings that say where a runtime keeps its containers and images. Empty for its defaults. */
export function storageOf(settings: Map<string, string> | undefined): string {
  return [...(settings ?? [])]
    .map(([key, value]): [string, string] => [key, value.replace(/(?<=.)\/+"$/, '"')])
    .filter(([key, value]) => isStorageSetting(key) && !DEFAULTS.test(value))
    .map(([key, value]) => `${key}=${value}`)
    .sort()
    .join(" ");
}
