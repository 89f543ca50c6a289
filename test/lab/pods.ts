import type { Lab } from "./lab";
import { eventually, together } from "./wait";

const namespace = "lab-check";
const port = 8080;

interface Pod {
  metadata: { name: string };
  spec: { nodeName: string };
  status: { podIP?: string };
}

export interface PodCheck {
  pullPolicy?: "Always" | "IfNotPresent" | "Never";
  /** The pods' image. By default, the lab's busybox under its upstream name. */
  image?: string;
  /** Where to run a pod. By default, on every node that is not a control plane. */
  nodes?: string[];
}

function manifests(nodes: string[], image: string, imagePullPolicy: string): object {
  const labels = { app: "web" };
  const serve = `echo "$0" > /tmp/index.html && exec httpd -f -p ${port} -h /tmp`;
  const pods = nodes.map((node) => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: `web-${node}`, namespace, labels },
    spec: {
      nodeName: node,
      automountServiceAccountToken: false,
      terminationGracePeriodSeconds: 1,
      containers: [{ name: "web", image, imagePullPolicy, command: ["sh", "-c", serve, node] }],
    },
  }));
  const items = [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: "web", namespace },
      spec: { selector: labels, ports: [{ port: 80, targetPort: port }] },
    },
    ...pods,
  ];
  return { apiVersion: "v1", kind: "List", items };
}

/**
 * Starts a new web server pod on each worker, and checks that each reaches the others, resolves their Service and
 * gets an answer through it. Gives one line for each fact shown, and throws otherwise. The pods stay.
 */
export async function checkPods(lab: Lab, options: PodCheck = {}): Promise<string[]> {
  const kubectl = (args: string[], input?: string) =>
    lab.must(["kubectl", "--namespace", namespace, ...args], { input });

  const patience = lab.hasMachines ? 4 : 1;
  const nodes = options.nodes ?? (await eventually("the API server", 180, () => workers(kubectl)));
  const wanted = manifests(nodes, options.image ?? lab.busybox, options.pullPolicy ?? "IfNotPresent");
  // Pods of an earlier check would prove nothing about pulling, and after a power cut their addresses are stale.
  await eventually("the pods to be accepted", 180, async () => {
    await kubectl(["delete", "pods", "--selector=app=web", "--force", "--grace-period=0", "--wait=false"]);
    await kubectl(["apply", "--filename=-"], JSON.stringify(wanted));
  });
  await kubectl(["wait", "pods", "--selector=app=web", "--for=condition=Ready", `--timeout=${patience * 120}s`]).catch(
    async (error) => {
      throw new Error(`${error.message}\n${await kubectl(["get", "events"])}`);
    },
  );

  const pods: Pod[] = JSON.parse(await kubectl(["get", "pods", "--selector=app=web", "--output=json"])).items;
  const serviceAddress = await kubectl(["get", "service", "web", "--output=jsonpath={.spec.clusterIP}"]);
  const serviceName = `web.${namespace}.svc.cluster.local`;

  async function checkFrom(pod: Pod): Promise<string[]> {
    const facts: string[] = [];
    const show = async (fact: string, command: string[], accept: (output: string) => boolean) => {
      await eventually(`proof that ${pod.metadata.name} ${fact}`, patience * 90, async () => {
        const output = await kubectl(["exec", pod.metadata.name, "--", "timeout", String(patience * 3), ...command]);
        if (!accept(output.trim())) throw new Error(`${command.join(" ")} printed: ${output}`);
      });
      facts.push(`${pod.metadata.name} ${fact}`);
    };
    for (const { metadata, spec, status } of pods.filter((other) => other !== pod)) {
      const fetch = ["wget", "-qO-", `http://${status.podIP?.replace(/.*:.*/, "[$&]")}:${port}`];
      await show(`reaches ${metadata.name} at ${status.podIP}`, fetch, (output) => output === spec.nodeName);
    }
    const lookUp = ["nslookup", serviceAddress.includes(":") ? "-type=aaaa" : "-type=a", `${serviceName}.`];
    await show(`resolves ${serviceName} to ${serviceAddress}`, lookUp, (output) =>
      output.endsWith(` ${serviceAddress}`),
    );
    await show("gets an answer through the Service", ["wget", "-qO-", "http://web"], (output) =>
      nodes.includes(output),
    );
    return facts;
  }
  return (await together(pods.map(checkFrom))).flat();
}

/** A cluster with no workers runs the pods on its control planes. */
async function workers(kubectl: (args: string[]) => Promise<string>): Promise<string[]> {
  for (const selector of ["!node-role.kubernetes.io/control-plane", ""]) {
    const names = await kubectl([
      "get",
      "nodes",
      `--selector=${selector}`,
      "--output=jsonpath={.items[*].metadata.name}",
    ]);
    if (names) return names.split(" ");
  }
  throw new Error("the cluster has no nodes");
}
