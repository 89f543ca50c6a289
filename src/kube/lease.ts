import { randomUUID } from "node:crypto";
import { Failure, type Progress, waitUntilClear } from "../base";
import { GATE_LEASE } from "../render/pool-login";
import type { KubeClient } from "./client";
import { servesOwnData } from "./empty-cluster";
import { Api } from "./kubectl-api";
import { type KubeObject, LEASES } from "./objects";

export const LEASE_SECONDS = 60;
const RENEW_MS = 10_000;
const WAIT_SECONDS = 1800;

type LeaseObject = KubeObject<{ holderIdentity?: string }>;

/** Another run still held the Lease when the wait timed out. */
export class Busy extends Failure {}

/** Keeps two runs, of one stack or of two, from disturbing a cluster at the same time. */
export class Lease {
  private readonly holder = `airlock-${randomUUID()}`;
  private renewal?: NodeJS.Timeout;
  private renewing: Promise<void> = Promise.resolve();

  constructor(
    private readonly findApi: () => Promise<KubeClient | undefined>,
    /** Told when the Lease turns out to be no longer ours. */
    private readonly onLoss: (failure: Failure) => void,
  ) {}

  async acquire(api: KubeClient, progress: Progress): Promise<void> {
    if (this.renewal) return this.renew();
    // A holder is taken for dead when its Lease stops changing, so that nobody's clock is trusted.
    let seen = { version: "", at: 0 };
    const obstacle = await waitUntilClear(progress, WAIT_SECONDS, async () => {
      const lease = await api.get<LeaseObject>(`lease/${GATE_LEASE}`);
      const version = lease?.metadata.resourceVersion ?? "";
      if (version !== seen.version) seen = { version, at: Date.now() };
      const holder = lease?.spec.holderIdentity;
      if (holder && holder !== this.holder && Date.now() - seen.at < LEASE_SECONDS * 1000)
        return "another run is changing this cluster";
      const refusal = await this.write(api, lease, this.holder);
      if (refusal && !/Conflict|AlreadyExists/.test(refusal))
        throw new Failure(`cannot take the Lease kube-system/${GATE_LEASE}`, refusal);
      return refusal && "another run took the Lease first";
    });
    if (obstacle) throw new Busy("the cluster is busy", obstacle, "run pulumi up again when that run has ended");
    this.renewal = setInterval(() => this.renew(), RENEW_MS);
  }

  async release(): Promise<void> {
    if (!this.renewal) return;
    clearInterval(this.renewal);
    this.renewal = undefined;
    await this.renewing;
    await this.update(undefined);
  }

  private renew(): Promise<void> {
    this.renewing = this.renewing.then(() => (this.renewal ? this.update(this.holder) : undefined));
    return this.renewing;
  }

  /** The step under the Lease may be restarting the API server. A Lease that is left behind expires. */
  private async update(holder: string | undefined): Promise<void> {
    try {
      const api = await this.findApi();
      const read = async (): Promise<LeaseObject | undefined> => api?.get<LeaseObject>(`lease/${GATE_LEASE}`);
      let lease = await read();
      // An empty cluster has no Lease. That is not a loss: a run that stopped here would not roll back.
      if (!lease && api instanceof Api) {
        if (!(await servesOwnData(api))) return;
        // A rollback may have brought the data back since the first look.
        lease = await read();
      }
      const other = lease?.spec.holderIdentity;
      if (api && other === this.holder) await this.write(api, lease, holder);
      else if (api && holder)
        this.onLoss(
          new Failure(
            `this run has lost the Lease kube-system/${GATE_LEASE}, and stops`,
            other ? `${other} holds it now` : "someone else has released or deleted it",
            "when no other run is changing this cluster, run pulumi up again",
          ),
        );
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
    }
  }

  private write(
    api: KubeClient,
    old: LeaseObject | undefined,
    holderIdentity: string | undefined,
  ): Promise<string | undefined> {
    const lease = {
      apiVersion: "coordination.k8s.io/v1",
      kind: "Lease",
      metadata: { name: GATE_LEASE, resourceVersion: old?.metadata.resourceVersion },
      spec: {
        holderIdentity,
        leaseDurationSeconds: LEASE_SECONDS,
        renewTime: new Date().toISOString().replace("Z", "000Z"),
      },
    };
    return old ? api.write("replace", `${LEASES}/${GATE_LEASE}`, lease) : api.write("create", LEASES, lease);
  }
}
