import { hasUnknown, isUnknown, memo, onFailure, type Progress, type Secrets, valueAt } from "../base";
import { hasMasksOf, noteChange } from "../host/reviewer/masks";
import type { Inputs } from "../resources/resource-type";
import { StackMasks } from "../resources/review/stack-masks";
import type { Run } from "../run/run";
import { type Host, hostsIn } from "../ssh/host";

/** What a stack with a reviewer needs of each run. Without `drift.reviewerKey` it changes nothing. */
export class Masking {
  private readonly byKey = new Map<string, StackMasks>();
  private current?: StackMasks;
  private noted?: Promise<void>;

  constructor(
    private readonly run: Run,
    private readonly secrets: Secrets,
  ) {}

  /**
   * The inputs as a resource gets them: with the masks for its machines, and in a review with the reviewer's key also
   * with placeholders, which is how those machines then report their files.
   */
  prepare(type: string, inputs: Inputs): Inputs {
    if (isUnknown(inputs.access)) return inputs;
    // No resource reads the key, so none has to wait for it in a first preview.
    const { maskingKey, ...access } = inputs.access;
    if (maskingKey && !hasUnknown(maskingKey))
      this.current = memo(this.byKey, maskingKey, () => new StackMasks(maskingKey, this.secrets));
    if (!this.current) return maskingKey ? { ...inputs, access } : inputs;
    const { masked, masks } = this.current.apply(type, inputs);
    const wanted = this.run.options.reviewerKeyFile ? masked : inputs;
    return { ...wanted, access: { ...access, ...(maskingKey && { masks }) } };
  }

  /** With the masks of what is being replaced too, since a machine keeps copies of its earlier files. */
  prepareChange(type: string, inputs: Inputs, old?: Inputs): Inputs {
    const earlier = old && this.prepare(type, { ...old, access: inputs.access }).access.masks?.rules;
    const prepared = this.prepare(type, inputs);
    const { masks } = prepared.access;
    if (!masks || !earlier) return prepared;
    return {
      ...prepared,
      access: { ...prepared.access, masks: { ...masks, rules: [...(masks.rules ?? []), ...earlier] } },
    };
  }

  /** Leaves the time on one machine, once in a run, so that a review can tell that its baseline is older. */
  noteChange(inputs: Inputs, progress: Progress): Promise<void> {
    if (!this.current) return Promise.resolve();
    const { roster } = this.run;
    // The host checks run before the program has put its machines on the roster.
    const hosts = [
      ...roster.machines("runtime"),
      ...roster.machines("registry"),
      ...hostsIn(valueAt(inputs.access, ["site"])),
    ];
    this.noted ??= this.note(this.current.keyId, hosts, progress);
    return this.noted;
  }

  private async note(keyId: string, hosts: Host[], progress: Progress): Promise<void> {
    const { run } = this;
    // A new machine may be about to fail its checks, so it is left alone.
    const ifOurs = async (host: Host): Promise<Host> =>
      hasMasksOf(keyId, await run.survey(host)) ? host : Promise.reject(new Error());
    const host = await Promise.any(hosts.map(ifOurs)).catch(() => undefined);
    if (!host) return;
    await run.lock(host);
    await run
      .connect(host)
      .run("record the time of this change", noteChange(keyId, new Date()))
      .catch(
        onFailure((failure) => progress.warn(`A review may not see that its baseline is old. ${failure.message}`)),
      );
  }
}
