import { randomUUID } from "node:crypto";
import { type ClientHttp2Session, connect, type IncomingHttpHeaders } from "node:http2";
import type { Root } from "protobufjs";
import type { Login } from "../../base";
import { RUNTIMES, type RuntimeKind } from "../../runtime/drivers";
import type { Connection } from "../../ssh/connection";
import { bridge } from "./socket-relay";

/** The CRI's fields that Airlock uses, with their field numbers. */
const PROTOCOL = `syntax = "proto3";
message Name { string image = 1; }
message Login { string username = 1; string password = 2; }
message Image { string id = 1; bool pinned = 8; }
message PullImage { Name image = 1; Login auth = 2; }
message PullImageReply { }
message ImageStatus { Name image = 1; }
message ImageStatusReply { Image image = 1; }
message RemoveImage { Name image = 1; }
message RemoveImageReply { }
message StopContainer { string id = 1; int32 seconds = 2; }
message StopContainerReply { }
message Item { string id = 1; }
message ContainerState { int32 state = 1; }
message ContainerFilter { ContainerState state = 2; }
message ListContainers { ContainerFilter filter = 1; }
message ListContainersReply { repeated Item items = 1; }
message ListPodSandbox { }
message ListPodSandboxReply { repeated Item items = 1; }
message Metadata { string name = 1; string uid = 2; string namespace = 3; }
message Namespaces { int32 network = 1; }
message Security { Namespaces namespaces = 1; }
message Linux { string cgroupParent = 1; Security security = 2; }
message Sandbox { Metadata metadata = 1; Linux linux = 8; }
message RunPodSandbox { Sandbox config = 1; }
message RunPodSandboxReply { string id = 1; }
message StopPodSandbox { string id = 1; }
message StopPodSandboxReply { }
message RemovePodSandbox { string id = 1; }
message RemovePodSandboxReply { }`;
const [RUNNING, HOST_NETWORK] = [1, 2];
const CALL_SECONDS = 120;
/** A long pull may be only slow. The runtime ends one that stalls. */
const PULL_SECONDS = 4 * 3600;
const FRAME = 5;

interface CriImage {
  id: string;
  pinned: boolean;
}

/** The runtime answered a call with an error. */
export class CriError extends Error {}

/** A CRI client on the socket that the kubelet uses, since a node may have no crictl. */
export class Cri {
  private constructor(
    private readonly session: ClientHttp2Session,
    private readonly types: Root,
    private readonly signal: AbortSignal,
  ) {}

  static async use<T>(
    connection: Connection,
    kind: RuntimeKind,
    signal: AbortSignal,
    work: (cri: Cri) => Promise<T>,
  ): Promise<T> {
    // Loaded here, since a preview makes no call.
    const { parse } = require("protobufjs") as typeof import("protobufjs");
    const stream = await connection.converse(bridge(RUNTIMES[kind].socket));
    const lost = new Promise<never>((_, reject) => stream.on("error", reject));
    lost.catch(() => {});
    const session = connect("http://localhost", { createConnection: () => stream }).on("error", () => {});
    try {
      return await Promise.race([lost, work(new Cri(session, parse(PROTOCOL).root, signal))]);
    } finally {
      session.destroy();
      stream.destroy();
    }
  }

  async pull(image: string, auth?: Login): Promise<void> {
    await this.call("PullImage", { image: { image }, auth }, PULL_SECONDS);
  }

  async status(image: string): Promise<CriImage | undefined> {
    return (await this.call<{ image?: CriImage | null }>("ImageStatus", { image: { image } })).image ?? undefined;
  }

  /** Under all its names. */
  async removeImage(image: string): Promise<void> {
    await this.call("RemoveImage", { image: { image } });
  }

  /** The kubelet then restarts the container, from the image that its name now points to. */
  async stop(id: string, seconds: number): Promise<void> {
    await this.call("StopContainer", { id, seconds }, seconds + CALL_SECONDS);
  }

  runningContainers(): Promise<string[]> {
    return this.ids("ListContainers", { filter: { state: { state: RUNNING } } });
  }

  sandboxes(): Promise<string[]> {
    return this.ids("ListPodSandbox", {});
  }

  /** Starts a pod with no containers on the host's network, and gives its id. */
  async runSandbox(): Promise<string> {
    const metadata = { name: "airlock-check", uid: randomUUID(), namespace: "kube-system" };
    const linux = { cgroupParent: "/system.slice", security: { namespaces: { network: HOST_NETWORK } } };
    return (await this.call<{ id: string }>("RunPodSandbox", { config: { metadata, linux } })).id;
  }

  async removeSandbox(id: string): Promise<void> {
    await this.call("StopPodSandbox", { id });
    await this.call("RemovePodSandbox", { id });
  }

  private async ids(method: string, request: object): Promise<string[]> {
    return (await this.call<{ items: { id: string }[] }>(method, request)).items.map(({ id }) => id);
  }

  private call<Reply>(method: string, request: object, seconds: number = CALL_SECONDS): Promise<Reply> {
    const service = method.includes("Image") ? "ImageService" : "RuntimeService";
    const message = this.types.lookupType(method).encode(request).finish();
    const frame = Buffer.alloc(FRAME);
    frame.writeUInt32BE(message.length, 1);
    const headers = {
      ":method": "POST",
      ":path": `/runtime.v1.${service}/${method}`,
      "content-type": "application/grpc",
      te: "trailers",
    };
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      const outcome: IncomingHttpHeaders = {};
      const note = (received: IncomingHttpHeaders): void => void Object.assign(outcome, received);
      const call = this.session.request(headers, { signal: this.signal });
      const deadline = setTimeout(
        () => call.destroy(new CriError(`it did not answer ${method} within ${seconds} s`)),
        seconds * 1000,
      );
      call
        .on("response", note)
        .on("trailers", note)
        .on("error", reject)
        .on("data", (chunk: Buffer) => chunks.push(chunk));
      call.on("close", () => {
        clearTimeout(deadline);
        const said = String(outcome["grpc-message"] ?? "the runtime closed the call");
        if (outcome["grpc-status"] !== "0")
          reject(
            new CriError(
              said.replace(/(%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString()),
            ),
          );
        else resolve(this.types.lookupType(`${method}Reply`).decode(Buffer.concat(chunks).subarray(FRAME)) as Reply);
      });
      call.end(Buffer.concat([frame, message]));
    });
  }
}
