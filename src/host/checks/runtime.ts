import { fullName, listed, parseReference } from "../../base";
import { isCore } from "../../kube/containers";
import { isUnclaimed } from "../membership";
import { pendingPackages } from "../packages/install";
import { ownVersions, runtimeProblems } from "../runtime/existing";
import { type HostChecks, hostCheck } from "./check";

export const runtimeChecks: HostChecks = {
  runtime: hostCheck({
    probes: { ownVersions },
    verdict: ({ seen: { runtime, survey, packages } }) =>
      runtime ? runtimeProblems(runtime, survey, pendingPackages(packages, survey).length > 0) : [],
  }),
  workloads: hostCheck({
    stops: "always",
    verdict({ seen: { host, survey }, site: { pullable }, all }) {
      if (!pullable || !isUnclaimed(survey)) return [];
      const known = new Set(pullable.images.map(fullName));
      const containers = all.find((each) => each.survey.cluster)?.survey.cluster?.containers;
      if (!containers)
        return [["its pods cannot be listed", "see that an API server answers a control plane's kubectl"]];
      const stranded = containers.filter((each) => {
        const name = each.node === host.name && !isCore(each) && fullName(each.image);
        return name && !known.has(name) && !pullable.registries.includes(parseReference(name).host);
      });
      const names = [...new Set(stranded.map(({ image, namespace, pod }) => `${image} (${namespace}/${pod})`))];
      return [
        names.length > 0 && [
          `once adopted, it could not pull ${listed(names)}`,
          "add each to images.extra, or its registry to images.passThrough",
        ],
      ];
    },
  }),
};
