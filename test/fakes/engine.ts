import { createHash } from "node:crypto";
import { Failure } from "../../src/base/failure";
import { Secrets } from "../../src/base/secrets";
import { UNKNOWN } from "../../src/base/unknown";
import { clusterNode, clusterSettings, rosterMachine, workerSettings } from "../../src/components/internal/settings";
import { Adapter, PartialFailure, type StoredResource } from "../../src/provider/adapter";
import { encryptionKeyId } from "../../src/render/control-plane";
import { daemonsId } from "../../src/render/runtime";
import { createCa } from "../../src/resources/mirror/certificates";
import { TYPES } from "../../src/resources/tokens";
import { Run } from "../../src/run/run";
import { orderOfTurns } from "../../src/run/turn-order";
import { CORE_ROLES } from "../../src/spec/names";
import { clusterSchema } from "../../src/spec/schema/cluster";
import { network } from "./connection";
import { addressOf, FakeSite } from "./site";
import { quietProgress } from "./time";

// Pulumi's engine as far as a provider can tell: Check, Diff, Create and Update in order, and Delete last.

export interface Program {
  endpoint?: string;
  controlPlanes: string[];
  workers: string[];
  /** `a`, or `a2` for another key under the name `a`. */
  keys?: string[];
  retiredKeys?: string[];
  forgotten?: string[];
  /** Further keys of the spec. */
  more?: Record<string, object>;
}

export type State = Map<string, StoredResource>;

export const keyOf = (id: string) => ({ name: id[0], secretKey: createHash("sha256").update(id).digest("base64") });
const hostOf = (name: string) => ({ name, address: addressOf(name), ssh: { bootTimeout: 1 } });
const urnOf = (type: string, name: string) => `urn:pulumi:dev::site::${type}::${name}`;
const core = {
  repository: "r.test",
  targets: Object.fromEntries(CORE_ROLES.map((role) => [role, `r.test/${role}:1`])),
};
const driftOptions = { strict: false, drift: { live: true, maxDisruption: "drain", accept: [] } };
const care = { upgrade: { drain: true }, drainTimeout: 5, discardVolumesOn: [], renewWithinDays: 30 };

function settingsOf({ controlPlanes, keys = [], retiredKeys = [], more = {}, endpoint = "192.0.2.1:6443" }: Program) {
  const spec = clusterSchema.parse({
    ...{ name: "edge", kubernetesVersion: "1.34.3", endpoint: "192.0.2.1", network: { cni: "none" }, ...more },
    controlPlanes: controlPlanes.map((name) => ({ name, address: addressOf(name) })),
    apiServer: { ...more.apiServer, encryptionKeys: keys.map(keyOf), retiredKeys },
  });
  return clusterSettings({ name: "edge", kubernetesVersion: "1.34.3", endpoint }, spec, core as never, []);
}

let ca: Promise<{ certificate: string }>;

export class FakeStack {
  state: State = new Map();

  private constructor(readonly site: FakeSite) {}

  static async start(program: Program) {
    ca ??= createCa();
    network.site = new FakeSite(["cp1", "cp2", "cp3", "cp4", "w1", "w2"], (await ca).certificate);
    const stack = new FakeStack(network.site);
    const { error } = await stack.up(program);
    if (error) throw new Error(error);
    return stack;
  }

  preview(program: Program) {
    return this.deploy(program, true);
  }

  /** `cutAfter` is the number of commands after which the run is cancelled. */
  up(program: Program, cutAfter?: number) {
    return this.deploy(program, false, cutAfter);
  }

  destroy() {
    return this.deploy(undefined, false);
  }

  private async deploy(program: Program | undefined, isPreview: boolean, cutAfter = Number.POSITIVE_INFINITY) {
    const [run, cancel] = [new Run(), new AbortController()];
    const [adapter, progress] = [new Adapter(run, new Secrets()), quietProgress(cancel.signal)];
    const [steps, left] = [[], new Set(this.state.keys())];
    let commands = 0;
    this.site.beforeCommand = () => {
      if (++commands > cutAfter) cancel.abort(new Failure("cancelled"));
      cancel.signal.throwIfAborted();
    };
    const remove = async (urn: string) => {
      steps.push(`delete ${urn.split("::").at(-1)}`);
      if (isPreview) return;
      await adapter.remove(urn, this.state.get(urn), progress);
      this.state.delete(urn);
    };
    const register = async (type: string, name: string, given: object) => {
      const urn = urnOf(type, name);
      left.delete(urn);
      let old = this.state.get(urn);
      const inputs = await adapter.check(urn, old?.inputs ?? {}, JSON.parse(JSON.stringify(given)), progress);
      const { changes = [], replace } = old ? await adapter.diff(urn, old, inputs, [], progress) : {};
      // Pulumi goes on with a Create that failed half-way.
      if (old && changes.length === 0 && !old.isPartial) return old.outputs;
      if (replace) [old] = [await remove(urn)];
      steps.push(`${old ? "update" : "create"} ${name}`);
      if (isPreview) return adapter.predict(urn, inputs, old);
      const made = await adapter.converge(urn, inputs, progress, old).catch((error) => {
        if (error instanceof PartialFailure)
          this.state.set(urn, { id: error.id, inputs, outputs: {}, isPartial: true });
        throw error instanceof PartialFailure ? error.cause : error;
      });
      this.state.set(urn, { ...made, inputs });
      return made.outputs;
    };
    let error: string | undefined;
    try {
      if (program) await declare(program, run, register);
      for (const urn of [...left]
        .reverse()
        .sort((a, b) => Number(a.includes("Cluster::")) - Number(b.includes("Cluster::"))))
        await remove(urn);
    } catch (thrown) {
      if (!(thrown instanceof Failure)) throw thrown;
      error = thrown.message;
    } finally {
      this.site.beforeCommand = () => {};
      await run.close();
    }
    return { steps, error, said: progress.said.join("\n") };
  }
}

/** The resources of a cluster that guard its data, with the inputs that the components give them. */
async function declare(program: Program, run: Run, register) {
  const settings = settingsOf(program);
  const [controlPlanes, workers] = [program.controlPlanes.toSorted().map(hostOf), program.workers.map(hostOf)];
  const all = [...controlPlanes, ...workers];
  for (const host of all) run.roster.announceHost(host);
  run.roster.announce({
    hostRole: "runtime",
    machines: all.map(rosterMachine),
    forgotten: program.forgotten?.map(addressOf),
  });
  for (const [role, hosts] of [
    ["control-plane", controlPlanes],
    ["worker", workers],
  ] as const)
    run.roster.announce({ hostRole: "member", cluster: "edge", role, care, machines: hosts.map(rosterMachine) });

  const nodeOf = ({ name, address }, role) => clusterNode({ name }, { address, runtime: "containerd" }, role);
  const access = { ...driftOptions, controlPlanes, bundle: "none", adopt: false };
  const nodes = controlPlanes.map((host) => nodeOf(host, "control-plane"));
  const forCluster = {
    settings,
    controlPlanes: nodes,
    images: {},
    hasMirror: true,
    access: { ...access, renewWithinDays: 30 },
  };
  const { identity = UNKNOWN, epoch } = await register(TYPES.cluster, "cluster", forCluster);
  const member = (host, role, own) => ({
    ...{ node: nodeOf(host, role), settings: own, identity, epoch, images: [], hasMirror: true },
    ...{ generation: "g", daemons: daemonsId([]), access: { ...access, host, waived: [], maxUnavailable: 1, care } },
  });
  for (const name of await orderOfTurns(controlPlanes, run))
    await register(TYPES.controlPlaneNode, name, member(hostOf(name), "control-plane", settings));
  const [first] = settings.components.apiServer.encryptionKeys;
  const key = first && encryptionKeyId(first);
  if (key) await register(TYPES.secretEncryption, "encryption", { cluster: "edge", key, identity, epoch, access });
  for (const host of workers)
    await register(TYPES.workerNode, host.name, member(host, "worker", workerSettings(settings)));
}
