import { Duplex, PassThrough } from "node:stream";
import { Failure } from "../../src/base/failure";
import { connectionLost } from "../../src/ssh/host";
import type { FakeSite } from "./site";

export const network: { site?: FakeSite } = {};

/** For `vi.mock("src/ssh/connection")`: a `Shell` that leads to a machine of the fake site. */
export class FakeConnection {
  constructor(readonly host) {}

  get name() {
    return this.host.name;
  }

  private machine() {
    const machine = network.site.machines.get(this.host.address);
    if (!machine?.isOn) throw connectionLost(this.name, "it is off");
    return machine;
  }

  async attempt({ text }, { input } = { input: undefined }) {
    network.site.beforeCommand();
    return { code: 0, stdout: "", stderr: "", ...this.machine().answer(text, input) };
  }

  async run(action, script, options) {
    const { code, stdout, stderr } = await this.attempt(script, options);
    if (code !== 0) throw new Failure(`${this.name}: cannot ${action}`, stderr);
    return stdout;
  }

  /** Only the host's lock is held so. */
  async converse() {
    const { lockedBy } = this.machine();
    const readable = new PassThrough();
    readable.write(lockedBy ? `busy ${lockedBy}\n` : "held\n");
    return Duplex.from({ readable, writable: new PassThrough().resume() });
  }

  async close() {}
}
