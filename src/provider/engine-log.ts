import { credentials } from "@grpc/grpc-js";
import { EngineClient } from "@pulumi/pulumi/proto/engine_grpc_pb";
import { LogRequest, LogSeverity } from "@pulumi/pulumi/proto/engine_pb";
import { type Progress, printable, type Secrets } from "../base";

/** Lines in Pulumi's display, each tied to a resource. */
export class EngineLog {
  private readonly engine: EngineClient;
  /** In order, and sent before the step's reply, after which the engine would drop them. */
  private readonly pending = new Map<string, Promise<void>>();
  private readonly statuses = new Map<string, string>();

  constructor(
    address: string,
    private readonly secrets: Secrets,
  ) {
    // The proxy of the user's shell is not for the engine's loopback port.
    this.engine = new EngineClient(address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  }

  /** With no secret, no control character and none of Pulumi's colour markup. */
  clean(text: string): string {
    return printable(this.secrets.redact(text).replaceAll("\t", " ")).replaceAll("<{%", "<{ %");
  }

  progress(urn: string, signal: AbortSignal): Progress {
    return {
      signal,
      status: (text) => this.show(urn, text.replaceAll("\n", " ").slice(0, 200)),
      info: (text) => this.send(urn, LogSeverity.INFO, text, false),
      warn: (text) => this.send(urn, LogSeverity.WARNING, text, false),
    };
  }

  /** Clears the status line, which would otherwise stay beside the result, and waits until all is sent. */
  async finish(urn: string): Promise<void> {
    this.show(urn, "");
    await this.pending.get(urn);
  }

  private show(urn: string, status: string): void {
    if (status === (this.statuses.get(urn) ?? "")) return;
    this.statuses.set(urn, status);
    this.send(urn, LogSeverity.INFO, status, true);
  }

  private send(urn: string, severity: LogSeverity, text: string, ephemeral: boolean): void {
    const request = new LogRequest()
      .setUrn(urn)
      .setSeverity(severity)
      .setMessage(this.clean(text))
      .setEphemeral(ephemeral);
    const next = (): Promise<void> => new Promise((resolve) => this.engine.log(request, () => resolve()));
    this.pending.set(urn, (this.pending.get(urn) ?? Promise.resolve()).then(next));
  }
}
