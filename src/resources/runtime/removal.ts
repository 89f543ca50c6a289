import { lines, type Script, sh } from "../../base";
import { strayFiles } from "../../drift";
import { GENERATIONS, KUBELET } from "../../files/places";
import { storeOf } from "../../host/binaries/store";
import { releaseDisks } from "../../host/disks/findings";
import { REPAIR_SECONDS, SET_ASIDE_FUNCTION, uninstall } from "../../host/repair";
import { renderReviewer } from "../../host/reviewer/account";
import { removeMasks } from "../../host/reviewer/masks";
import { REMOVE_CRICTL } from "../../host/runtime/crictl";
import { hostUnits } from "../../host/runtime/existing";
import { distrust, trustedMirrors } from "../../host/runtime/former-mirrors";
import { generationFor } from "../../host/runtime/generation";
import { restoreOriginals } from "../../host/runtime/originals";
import { unpinStale } from "../../host/runtime/pins";
import { REMOVE_POLICY_MODULE } from "../../host/runtime/selinux";
import { removeStamp } from "../../host/stamp";
import type { Survey } from "../../host/survey/survey";
import { flushRoutes, POD_PROTOCOL, renderPodRoutes } from "../../render/network";
import { renderRuntime } from "../../render/runtime";
import { RUNTIMES } from "../../runtime/drivers";
import type { Shell } from "../../ssh/shell";
import type { RuntimeInputs } from "./inputs";

/** `last` runs at the end of the same script. */
export async function removeRuntime(
  connection: Shell,
  inputs: RuntimeInputs,
  survey: Survey,
  last?: Script,
): Promise<void> {
  const config = renderRuntime(inputs, generationFor(inputs, survey));
  const staying = hostUnits(inputs);
  const routes = renderPodRoutes(inputs.node.address, []);
  const strays = [config, renderReviewer(inputs.node.address)].flatMap((each) => strayFiles(each, survey));
  const files = [...config.files, ...routes.files, ...strays.map((path) => ({ path }))];
  const units = [KUBELET, ...config.units.filter((unit) => !staying.includes(unit)), ...routes.units];
  const mainConfig = config.files.find(({ path }) => path === RUNTIMES[inputs.kind].config);
  await connection.run(
    "remove the runtime",
    lines(
      inputs.adopted && [unpinStale("runtime", [], survey), unpinStale("member", [], survey)],
      distrust(trustedMirrors(survey), survey),
      staying.length > 0 && [SET_ASIDE_FUNCTION, sh`set_aside ${RUNTIMES[inputs.kind].config}`],
      uninstall({ files, units }),
      restoreOriginals(config.files, staying.length > 0 ? mainConfig : undefined, survey),
      REMOVE_CRICTL,
      releaseDisks(survey),
      staying.length > 0 && sh`systemctl try-restart ${staying} || true`,
      sh`${flushRoutes(POD_PROTOCOL)}; rm -rf ${GENERATIONS} ${storeOf("runtime")}`,
      REMOVE_POLICY_MODULE,
      removeMasks("runtime", "member", "services"),
      removeStamp("runtime"),
      last,
    ),
    { seconds: REPAIR_SECONDS },
  );
}
