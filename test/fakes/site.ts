import { randomBytes } from "node:crypto";
import { secretbox } from "tweetnacl";
import { conditions, FakeKube } from "./kube";
import { FakeMachine, type Key } from "./machine";

export const addressOf = (name: string) => `192.0.2.${(name.startsWith("cp") ? 10 : 20) + Number(name.at(-1))}`;

/** Machines, their etcd and their API. It notes each broken promise as it happens. */
export class FakeSite {
  readonly machines = new Map<string, FakeMachine>();
  readonly api = new FakeKube();
  /** The addresses of etcd's members. */
  members: string[] = [];
  /** The key that each Secret is stored with, if any. */
  readonly secrets = new Map<string, Key | undefined>();
  readonly violations: string[] = [];
  /** What was done that disturbs a machine, as "cp1: reset". */
  readonly events: string[] = [];
  beforeCommand = () => {};

  constructor(
    names: string[],
    readonly ca: string,
  ) {
    for (const name of names) this.machines.set(addressOf(name), new FakeMachine(name, addressOf(name), this));
  }

  machine(name: string) {
    return this.machines.get(addressOf(name));
  }

  voters() {
    return this.members.filter((address) => this.machines.get(address).votes());
  }

  hasQuorum() {
    return this.voters().length * 2 > this.members.length;
  }

  /** Runs a step of Airlock's, which must not cost etcd its quorum. */
  keepingQuorum(what: string, step: () => unknown) {
    const had = this.hasQuorum();
    step();
    if (had && !this.hasQuorum()) this.violations.push(`the quorum was lost by ${what}`);
  }

  /** Through some API server that serves, with its first key. */
  writeSecret(name: string, through = [...this.machines.values()].find((each) => each.serves())) {
    if (through) this.secrets.set(name, through.loadedKeys[0]);
  }

  storedSecrets() {
    return [...this.secrets].sort().map(([name, key]) => {
      const nonce = randomBytes(24);
      const sealed = key && secretbox(Buffer.from(name), nonce, Buffer.from(key.secret, "base64"));
      const value = key
        ? Buffer.concat([Buffer.from(`k8s:enc:secretbox:v1:${key.name}:`), nonce, sealed])
        : Buffer.from("k8s\0");
      return { key: btoa(`/registry/secrets/default/${name}`), value: value.toString("base64") };
    });
  }

  /** What kubelets would have reported by now. */
  report() {
    for (const machine of this.machines.values()) {
      const node = this.api.objects.get(`/api/v1/nodes/${machine.name}`);
      if (node) node.status.conditions = conditions(machine.isOn && machine.isJoined());
      for (const [part, pod] of machine.manifests()) {
        const name = `${part}-${machine.name}`;
        const annotations = { "kubernetes.io/config.hash": JSON.stringify(pod) };
        this.api.objects.set(`/api/v1/namespaces/kube-system/pods/${name}`, {
          metadata: {
            name,
            annotations,
            labels: { tier: "control-plane", component: part },
            ownerReferences: [{ kind: "Node" }],
          },
          spec: { ...pod.spec, nodeName: machine.name },
          status: { conditions: conditions(machine.runs(part)) },
        });
      }
    }
  }
}
