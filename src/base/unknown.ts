import { isTree } from "./data";

/** Stands for a value that a preview cannot know yet. It is the marker that Pulumi's engine uses. */
export const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

export function isUnknown(value: unknown): boolean {
  return value === UNKNOWN;
}

export function hasUnknown(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(hasUnknown);
  return isTree(value) ? Object.values(value).some(hasUnknown) : isUnknown(value);
}

/** Computes a value when all that it derives from is known. Otherwise the result is unknown too. */
export function ifKnown<T>(sources: unknown, compute: () => T): T {
  return hasUnknown(sources) ? (UNKNOWN as T) : compute();
}

/** One field of an object that may itself be unknown. */
export function fieldOf<T extends object, K extends keyof T>(value: T, key: K): T[K] {
  return isUnknown(value) ? (UNKNOWN as T[K]) : value[key];
}

/**
 * Runs `compute`, and gives `otherwise` if it has read an unknown part of `value`. So `compute` is written as if all were
 * known. It must be synchronous, and have no other effect than its result.
 */
export function whenKnown<V, T>(value: V, compute: (value: V) => T, otherwise?: T): T | undefined {
  let hasReadUnknown = false;
  const watched = (part: unknown): unknown => {
    if (isUnknown(part)) {
      hasReadUnknown = true;
      throw new Error("this value is not known yet");
    }
    return hasUnknown(part)
      ? new Proxy(part as object, { get: (inner, key) => watched(Reflect.get(inner, key)) })
      : part;
  };
  try {
    const result = compute(watched(value) as V);
    // `compute` may have caught the error.
    return hasReadUnknown ? otherwise : result;
  } catch (error) {
    if (hasReadUnknown) return otherwise;
    throw error;
  }
}
