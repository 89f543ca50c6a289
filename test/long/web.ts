import type { Lab } from "../lab/lab";
import { apply, kubectl, on } from "../support/stack";

const labels = { app: "shop" };

/** A replicated Service, once it is ready. Gives its address. With `isSpread`, no node takes two replicas. */
export async function deployShop(lab: Lab, imagePullPolicy = "IfNotPresent", { isSpread = false } = {}) {
  const container = {
    ...{ name: "shop", image: lab.busybox, imagePullPolicy },
    command: ["sh", "-c", "echo open > /tmp/index.html && exec httpd -f -p 8080 -h /tmp"],
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
  };
  const apart = { labelSelector: { matchLabels: labels }, topologyKey: "kubernetes.io/hostname" };
  const affinity = isSpread
    ? { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } }
    : undefined;
  const template = {
    metadata: { labels },
    spec: { terminationGracePeriodSeconds: 3, affinity, containers: [container] },
  };
  const metadata = { name: "shop" };
  await apply(
    lab,
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: { replicas: 2, selector: { matchLabels: labels }, template },
    },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { selector: labels, ports: [{ port: 80, targetPort: 8080 }] },
    },
  );
  await lab.must(["kubectl", "rollout", "status", "deployment/shop", "--timeout=120s"]);
  return (await kubectl(lab, "get", "service/shop")).spec.clusterIP;
}

export const shopBudget = (minAvailable: number) => ({
  ...{ apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata: { name: "shop" } },
  spec: { minAvailable, selector: { matchLabels: labels } },
});

/** A pod that no controller owns. */
export const lonePod = (name: string, nodeName: string, image: string, more: object = {}) => ({
  ...{ apiVersion: "v1", kind: "Pod", metadata: { name } },
  spec: {
    nodeName,
    terminationGracePeriodSeconds: 0,
    containers: [{ name, image, command: ["sleep", "9999"] }],
    ...more,
  },
});

/** Calls a Service from a host four times a second, with no retry. The result stops that, and counts the answers. */
export async function keepCalling(lab: Lab, host: string, address: string) {
  const call = `curl -sf -m 5 http://${address}`;
  await on(lab, host, `until ${call}; do sleep 0.5; done`);
  await on(
    lab,
    host,
    `systemd-run -q -u caller sh -c 'while sleep 0.25; do ${call} || echo "failed at $(date)"; done > /tmp/calls'`,
  );
  return async () => {
    const calls = (await on(lab, host, "systemctl stop caller; cat /tmp/calls")).split("\n");
    return {
      answered: calls.filter((each) => each === "open").length,
      failed: calls.filter((each) => each !== "open"),
    };
  };
}

/** The image of every container and sandbox that runs on a host with containerd. */
export async function imagesInUse(lab: Lab, host: string) {
  const tasks = await on(lab, host, "ctr -n k8s.io tasks list");
  const rows = (await on(lab, host, "ctr -n k8s.io containers list")).split("\n").map((row) => row.split(/\s+/));
  return [...new Set(rows.filter(([id]) => new RegExp(`^${id} .*RUNNING`, "m").test(tasks)).map(([, image]) => image))];
}
