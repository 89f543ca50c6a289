import type { Limit } from "p-limit";

// The variables that steer a run. They are read once, at the start of the provider or of a command.

/** The addresses of machines that are gone for good. */
export const FORGET_HOSTS = "AIRLOCK_FORGET_HOSTS";
/** The stack, as `project/stack`, whose machines a destroy also wipes. */
export const DECOMMISSION = "AIRLOCK_DECOMMISSION";
/** Read and hash every blob in the mirror. */
export const HASH_BLOBS = "AIRLOCK_HASH_BLOBS";
const LIVE_CHECKS = "AIRLOCK_LIVE_CHECKS";
/** `airlock drift` runs a preview, and can speak to the provider only through the environment that Pulumi hands on. */
export const REVIEW_FILE = "AIRLOCK_REVIEW_FILE";
export const REVIEW_KEY = "AIRLOCK_REVIEW_KEY";

export interface RunSettings {
  /** Names the run in the locks that it takes, if it is not one of Pulumi's. */
  command?: string;
  forgotten?: string[];
  decommission?: string;
  hashesBlobs?: boolean;
  /** Live checks are off: no machine is inspected before it is changed. */
  isOffline?: boolean;
  /** Surveys do not ask the API. */
  withoutApi?: boolean;
  /** Makes it a review, whose messages are added to this file. */
  reviewFile?: string;
  /** Logs in to every machine as the reviewer, with this private key. */
  reviewerKeyFile?: string;
  /** The inputs come from a baseline, and hold no secret. */
  isBaseline?: boolean;
  /** Limits the surveys of several runs together. */
  surveying?: Limit;
}

const isOff = (value: string): boolean => /^(off|false|no|0)$/i.test(value);

export function optionsIn(environment: NodeJS.ProcessEnv): RunSettings {
  return {
    forgotten: environment[FORGET_HOSTS]?.split(/[\s,]+/),
    decommission: environment[DECOMMISSION],
    hashesBlobs: !isOff(environment[HASH_BLOBS] || "off"),
    isOffline: isOff(environment[LIVE_CHECKS] ?? ""),
    reviewFile: environment[REVIEW_FILE],
    reviewerKeyFile: environment[REVIEW_KEY],
  };
}
