import { setFlagsFromString } from "node:v8";

/**
 * V8 lets the heap grow to four times what is in use before it collects, and a review keeps a survey of every host.
 * This is for Airlock's own processes. Call it once the modules are loaded, since Node's own load more slowly afterwards.
 */
export const limitHeapGrowth = (): void => setFlagsFromString("--heap-growing-percent=50");
