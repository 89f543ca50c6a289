import { LRUCache } from "lru-cache";

const MAX_CHARACTERS = 2 ** 20;

/**
 * Gives the same result again for a text that `read` has had lately, so callers must not change it. Many checks read the
 * same file, and most nodes have the same files.
 */
export function cached<T>(read: (text: string) => T): (text: string) => T {
  const results = new LRUCache<string, [T]>({
    maxSize: MAX_CHARACTERS,
    sizeCalculation: (_result, text) => text.length + 1,
    memoMethod: (text) => [read(text)],
  });
  return (text) => results.memo(text)[0];
}
