import { expect } from "vitest";
import { builtInApis } from "../../src/addons/apis";
import type { Lab, Spec } from "../lab/lab";
import { eventually } from "../lab/wait";

type Env = Record<string, string>;

/** Runs the real `pulumi`, and gives all that it printed. */
export async function pulumi(lab: Lab, args: string[], env?: Env) {
  const { code, stdout, stderr } = await lab.run(["pulumi", ...args, "--non-interactive", "--color=never"], { env });
  return { code, output: stdout + stderr };
}

export async function succeeds(lab: Lab, args: string[], env?: Env) {
  const { code, output } = await pulumi(lab, args, env);
  expect(code, output.slice(-5000)).toBe(0);
  return output;
}

export async function fails(lab: Lab, args: string[], env?: Env) {
  const { code, output } = await pulumi(lab, args, env);
  expect(code, output).not.toBe(0);
  return output;
}

export const UP = ["up", "--yes", "--skip-preview"];
export const DESTROY = ["destroy", "--yes", "--skip-preview"];
export const up = (lab: Lab, env?: Env) => succeeds(lab, UP, env);

/** A preview's steps other than "same", by resource name, and all the drift in them. */
export async function preview(lab: Lab) {
  const { steps = [] } = JSON.parse(await lab.must(["pulumi", "preview", "--json"]));
  const changed = steps.filter((step) => step.op !== "same");
  return {
    steps: changed.map((step) => `${step.op} ${step.urn.split("::").at(-1)}`).sort(),
    drift: Object.assign({}, ...changed.map((step) => step.newState?.inputs?.drift)),
  };
}

export async function expectClean(lab: Lab) {
  const output = await succeeds(lab, ["preview", "--expect-no-changes"]);
  expect(output.includes("warning"), output).toBe(false);
}

export function editSpec(lab: Lab, edit: (spec: Spec) => unknown, spec = lab.spec()) {
  edit(spec);
  lab.writeSpec(spec);
  return spec;
}

export async function on(lab: Lab, host: string, script: string) {
  const { code, stdout, stderr } = await lab.ssh(host, `set -e; ${script}`);
  expect(code, `${host}: ${script}\n${stderr}`).toBe(0);
  return stdout.trim();
}

/**
 * How many of a program's log lines on a host match. They are chosen by the program's name, not by its unit: journald
 * looks a syslog line's unit up in /proc, and finds none if the writer has already ended.
 */
export async function timesLogged(lab: Lab, host: string, program: string, line: RegExp) {
  const log = await on(lab, host, `journalctl --sync; journalctl -q -o cat -t ${program}`);
  return log.split("\n").filter((entry) => line.test(entry)).length;
}

export async function kubectl(lab: Lab, ...args: string[]) {
  return JSON.parse(await lab.must(["kubectl", ...args, "--output=json"]));
}

export function expectReady(lab: Lab, names: string[]) {
  return eventually(`${names.join(", ")} to be Ready`, 180, async () => {
    const { items } = await kubectl(lab, "get", "nodes");
    const state = items.map(({ metadata, status }) => [metadata.name, status.conditions.at(-1).reason]);
    expect(state).toEqual(names.map((name) => [name, "KubeletReady"]));
  });
}

/** Each system pod's image and pull policy, by its program, once all of them are ready and agree. */
export function systemPods(lab: Lab) {
  return eventually("the system pods to settle", 180, async () => {
    const pods = {};
    for (const { metadata, spec, status } of (await kubectl(lab, "get", "pods", "-n", "kube-system")).items) {
      const [{ name, image, imagePullPolicy }] = spec.containers;
      expect([metadata.name, status.containerStatuses?.[0].ready, metadata.deletionTimestamp]).toEqual([
        metadata.name,
        true,
        undefined,
      ]);
      expect(pods[name] ?? { image, imagePullPolicy }).toEqual({ image, imagePullPolicy });
      pods[name] = { image, imagePullPolicy };
    }
    expect(Object.keys(pods)).toHaveLength(6);
    return pods;
  });
}

/** What `systemPods` must give under a pull policy, from `airlock plan`. */
export async function plannedPods(lab: Lab, imagePullPolicy: string) {
  const { images } = JSON.parse(await lab.must(["airlock", "plan", "cluster.yaml", "--json"]));
  const pods = images.filter(({ role }) => role !== "pause" && role !== "extra");
  return Object.fromEntries(pods.map(({ role, target }) => [role, { image: target, imagePullPolicy }]));
}

/** Changes when anything is written where Airlock or a kubectl of its own could write. */
export function diskState(lab: Lab, host: string) {
  return on(
    lab,
    host,
    "find /etc /usr/local /opt /root /home /var/lib/airlock* /run/airlock -printf '%p %C@\\n' 2>/dev/null | sort | sha256sum",
  );
}

/** When a unit's process started, which shows whether it was restarted. */
export function startOf(lab: Lab, host: string, unit: string) {
  return on(lab, host, `systemctl show --value -p ExecMainStartTimestampMonotonic ${unit}`).then(Number);
}

/** Runs the `airlock` command on the operator side, and gives all that it printed. */
export async function airlock(lab: Lab, args: string[], env?: Env) {
  const { code, stdout, stderr } = await lab.run(["airlock", ...args], { env });
  return { code, output: stdout + stderr };
}

export async function apply(lab: Lab, ...items: object[]) {
  await eventually("the objects to be accepted", 60, () =>
    lab.must(["kubectl", "apply", "--filename=-"], {
      input: JSON.stringify({ apiVersion: "v1", kind: "List", items }),
    }),
  );
}

export const writeNote = (lab: Lab, text: string) =>
  apply(lab, { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "note" }, data: { text } });

export const readNote = (lab: Lab) =>
  eventually(
    "the API server",
    120,
    async () => (await kubectl(lab, "get", "configmap/note", "--request-timeout=3s")).data.text,
  );

export async function nodeUids(lab: Lab) {
  return (await kubectl(lab, "get", "nodes")).items.map(({ metadata }) => metadata.uid);
}

export async function airlockSucceeds(lab: Lab, args: string[], env?: Env) {
  const { code, output } = await airlock(lab, args, env);
  expect(code, output.slice(-5000)).toBe(0);
  return output;
}

/** A command line for a control plane, with the etcdctl of the etcd that runs there. */
export const ETCDCTL = `nsenter -t $(pgrep -x etcd) -m -p /usr/local/bin/etcdctl ${"--cacert ca.crt --cert peer.crt --key peer.key".replace(/\S+\.\S+/g, "/etc/kubernetes/pki/etcd/$&")}`;

/** For a cluster with no API but those of Kubernetes itself. */
export async function expectKnownApis(lab: Lab, version: string) {
  const rows = (await lab.must(["kubectl", "api-resources", "--no-headers"])).trim().split("\n");
  const preferred = rows.map((row) => row.trim().split(/\s+/)).map((cells) => `${cells.at(-3)}/${cells.at(-1)}`);
  const versions = (await lab.must(["kubectl", "api-versions"])).trim().split("\n");
  const known = builtInApis(version).filter((api) => !/^(autoscaling\/v1|flowcontrol.*beta3)\//.test(api));
  expect(known.sort()).toEqual([...versions, ...preferred].sort());
}
