import { FETCH_TOOLS } from "../../host/binaries/fetch";
import type { BinarySupply } from "../../host/binaries/staging";
import type { OpenBundle } from "../../host/binaries/store";
import type { Survey } from "../../host/survey/survey";
import { Meter } from "../../oci/meter";
import { BlobChecker } from "../../oci/registry/damage";
import { sendBlob } from "../../oci/registry/push";
import { repairDamaged } from "../../oci/registry/repair";
import { type MirrorLogins, pusher } from "../../run/mirror-access";
import { type MirrorTrust, urlsOf } from "../../runtime/driver";
import { blobRepairOf } from "../mirror/repair";
import type { Step } from "../resource-type";

/** No manifest names these blobs, so the registry's garbage collection clears them. They are sent again when needed. */
const REPOSITORY = "airlock/programs";

/** Of several machines, the first to answer. If none does, the transfer gives the reason. */
function answering(all: MirrorLogins[], digest: string, { run, signal }: Step): Promise<MirrorLogins> {
  const [first] = all as [MirrorLogins];
  if (all.length === 1) return Promise.resolve(first);
  const ask = async (access: MirrorLogins): Promise<MirrorLogins> => {
    await pusher(access, run.connect, signal).repository(REPOSITORY).hasBlob(digest);
    return access;
  };
  return run.firstObserver().once(`relay ${first.url} ${first.ca}`, () => Promise.any(all.map(ask)).catch(() => first));
}

/** Only this stack's own mirror relays binaries, since the administrators of any other expect only images. */
export function binarySupply(
  bundle: OpenBundle,
  mirror: MirrorTrust | undefined,
  { tools }: Survey,
  step: Step,
): BinarySupply {
  const { run } = step;
  const all = urlsOf(mirror).flatMap((url) => run.roster.ownMirrors.get(`${url} ${mirror?.ca}`) ?? []);
  if (all.length === 0 || !tools.some((tool) => FETCH_TOOLS.includes(tool))) return { bundle };
  return {
    bundle,
    relay: (blob) =>
      run.firstObserver().once(`${mirror?.url} ${mirror?.ca} ${blob.digest}`, async () => {
        const access = await answering(all, blob.digest, step);
        const meter = new Meter((text) => step.status(`sending binaries to the mirror: ${text}`));
        const blobRepair = blobRepairOf(access, await bundle(), step, meter);
        const repository = blobRepair.writer.repository(REPOSITORY);
        if (!(await repository.hasBlob(blob.digest))) {
          meter.expect(blob.size);
          await sendBlob(blobRepair.source, { blob, lacking: [repository] }, meter);
        }
        await repairDamaged([{ repository, blob }], new BlobChecker(step.run.options.hashesBlobs), blobRepair);
        return { url: `${access.url}/v2/${REPOSITORY}/blobs/${blob.digest}`, ca: access.ca, login: access.pull };
      }),
  };
}
