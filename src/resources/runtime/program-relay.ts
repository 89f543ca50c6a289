import { FETCH_TOOLS } from "../../host/programs/fetch";
import type { ProgramSupply } from "../../host/programs/staging";
import type { OpenBundle } from "../../host/programs/store";
import type { Survey } from "../../host/survey/survey";
import { Meter } from "../../oci/meter";
import { BlobChecker } from "../../oci/registry/damage";
import { sendBlob } from "../../oci/registry/push";
import { repairDamaged } from "../../oci/registry/repair";
import { blobRepairOf } from "../mirror/repair";
import type { Step } from "../resource-type";

/** No manifest names these blobs, so the registry's garbage collection clears them. They are sent again when needed. */
const REPOSITORY = "airlock/programs";

/** Only this stack's own mirror relays binaries, since the administrators of any other expect only images. */
export function programSupply(
  bundle: OpenBundle,
  mirror: { url: string; ca?: string } | undefined,
  { tools }: Survey,
  step: Step,
): ProgramSupply {
  const { run } = step;
  const access = run.roster.ownMirrors.get(`${mirror?.url} ${mirror?.ca}`);
  if (!access || !tools.some((tool) => FETCH_TOOLS.includes(tool))) return { bundle };
  return {
    bundle,
    relay: (blob) =>
      run.firstObserver().once(`${access.url} ${access.ca} ${blob.digest}`, async () => {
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
