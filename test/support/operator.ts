import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import type { Lab } from "../lab/lab";
import { defaultKubernetesVersion, kubectlPath } from "../lab/programs";
import { debianPrograms } from "../lab/sources/debian";
import { saveImage } from "../lab/upstream/addons";
import { busyboxApplets, librariesOf } from "../lab/upstream/images";
import { eventually } from "../lab/wait";
import { kubectl } from "./stack";

// A small operator. It starts a DaemonSet of each of three images, which no pod of its chart names.

export const OPERATOR_IMAGES = {
  operator: "apps.test/fleet/operator:1",
  /** In an argument. */
  agent: "apps.test/fleet/agent:1",
  /** Split over the fields of a ConfigMap. */
  probe: "apps.test/fleet/probe:1",
  /** Only in the operator's program. */
  sweeper: "apps.test/fleet/sweeper:1",
};

const PROGRAM = `start() {
  kubectl apply -f - <<END
{ "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": { "name": "$1" }, "spec": {
  "selector": { "matchLabels": { "app": "$1" } },
  "template": { "metadata": { "labels": { "app": "$1" } }, "spec": {
    "tolerations": [{ "operator": "Exists" }], "terminationGracePeriodSeconds": 1,
    "containers": [{ "name": "$1", "image": "$2" }] } } } }
END
}
start agent "\${1#--agent-image=}"
start probe "$repository/$image:$version"
start sweeper ${OPERATOR_IMAGES.sweeper}
exec sleep inf
`;

const metadata = { name: "fleet" };
const labels = { app: "fleet" };
const container = {
  ...{ name: "operator", image: OPERATOR_IMAGES.operator, args: [`--agent-image=${OPERATOR_IMAGES.agent}`] },
  envFrom: [{ configMapRef: metadata }],
};
const RBAC = "rbac.authorization.k8s.io";
const OBJECTS = [
  { apiVersion: "v1", kind: "ServiceAccount", metadata },
  {
    ...{ apiVersion: `${RBAC}/v1`, kind: "RoleBinding", metadata },
    roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "edit" },
    subjects: [{ kind: "ServiceAccount", name: "fleet", namespace: "fleet" }],
  },
  {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata,
    data: { repository: "apps.test/fleet", image: "probe", version: "1" },
  },
  {
    ...{ apiVersion: "apps/v1", kind: "Deployment", metadata },
    spec: {
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: { serviceAccountName: "fleet", terminationGracePeriodSeconds: 1, containers: [container] },
      },
    },
  },
];

/** Writes its chart and its images into the stack's folder. */
export async function fleetOperator(lab: Lab) {
  const chart = join(lab.folder, "fleet");
  mkdirSync(join(chart, "templates"), { recursive: true });
  writeFileSync(join(chart, "Chart.yaml"), stringify({ apiVersion: "v2", name: "fleet", version: "1.0.0" }));
  writeFileSync(
    join(chart, "templates/all.yaml"),
    stringify({ apiVersion: "v1", kind: "List", items: OBJECTS }, { aliasDuplicateObjects: false }),
  );
  const shell = await busyboxApplets(join(await debianPrograms(), "bin/busybox"));
  const { operator, ...others } = OPERATOR_IMAGES;
  const files = {
    ...shell,
    // conda-forge's kubectl needs the loader.
    ...(await librariesOf(await debianPrograms(), ["/usr/bin/containerd"])),
    "bin/kubectl": { copy: await kubectlPath(defaultKubernetesVersion) },
    "operator.sh": { text: PROGRAM },
  };
  const archives = [await saveImage(lab.folder, operator, files, { Entrypoint: ["sh", "-e", "/operator.sh"] })];
  for (const [role, name] of Object.entries(others))
    archives.push(await saveImage(lab.folder, name, { ...shell, role: { text: role } }, { Cmd: ["sleep", "inf"] }));
  return { addon: { name: "fleet", chart: "./fleet", namespace: "fleet" }, archives };
}

/** Waits until each of `nodes` has a pod of the DaemonSet in a state such as `running` or `ImagePullBackOff`. */
export function expectOnEachNode(lab: Lab, app: string, nodes: number, state: RegExp) {
  return eventually(`the pods of ${app}`, 180, async () => {
    const { items } = await kubectl(lab, "get", "pods", "-n", "fleet", "-l", `app=${app}`);
    const states = items.map(({ status }) => JSON.stringify(status.containerStatuses?.[0].state));
    if (states.length !== nodes || !states.every((each) => state.test(each))) throw new Error(`they are ${states}`);
  });
}
