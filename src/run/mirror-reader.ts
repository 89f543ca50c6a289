import { Failure } from "../base";
import { parseStorage, StoredRegistry } from "../host/reviewer/mirror-storage";
import type { Registry } from "../oci/registry/client";
import { dockerLogins } from "../oci/registry/docker-login";
import { REGISTRY_UNITS } from "../render/registry";
import { type MirrorLogins, puller } from "./mirror-access";
import { NotCovered } from "./not-covered";
import type { Run } from "./run";

async function storedAt(origin: string, run: Run): Promise<Registry | undefined> {
  const [host] = run.roster.claimedAt("registry", new URL(origin).hostname);
  const answer = host && (await run.ask(host, run.options.hashesBlobs ? "mirror-hashes" : "mirror"));
  if (answer === undefined) return undefined;
  const storage = parseStorage(answer);
  if (storage.isServing) return new StoredRegistry(origin, storage);
  throw new Failure(
    `no answer from ${origin}`,
    "the registry is not running",
    `see \`journalctl -u ${REGISTRY_UNITS[0]}\` there`,
  );
}

/** The mirror as a review reads it. With the reviewer's key, a mirror of this stack is read from its machine's disk. */
export async function mirrorReader(access: MirrorLogins, run: Run): Promise<Registry> {
  const { origin, host, pathname } = new URL(access.url);
  const stored =
    run.options.reviewerKeyFile && (await run.firstObserver().once(`storage ${origin}`, () => storedAt(origin, run)));
  if (stored) return stored;
  if (!access.needsLogin) return puller(access, run.connect);
  const pull = await dockerLogins(host)(pathname.slice(1));
  if (pull) return puller({ ...access, pull }, run.connect);
  throw new NotCovered(
    `the images at ${origin} were not checked`,
    "that registry needs a login, and a baseline holds none",
    `run \`docker login ${host}\` on this machine, with an account that may only pull`,
  );
}
