import { setMaxListeners } from "node:events";
import {
  type handleUnaryCall,
  Metadata,
  type StatusObject,
  status,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import { PluginInfo } from "@pulumi/pulumi/proto/plugin_pb";
import * as pb from "@pulumi/pulumi/proto/provider_pb";
import { Any } from "google-protobuf/google/protobuf/any_pb";
import { Empty } from "google-protobuf/google/protobuf/empty_pb";
import type { Struct } from "google-protobuf/google/protobuf/struct_pb";
import { Failure, hasUnknown, isUnknown, type Progress, Secrets, type Tree, VERSION } from "../base";
import { FUNCTIONS } from "../resources/tokens";
import type { Announcement } from "../run/roster";
import type { Run } from "../run/run";
import { orderOfTurns } from "../run/turn-order";
import type { Host } from "../ssh/host";
import { Adapter, PartialFailure, type ResourceDiff, type StoredResource } from "./adapter";
import { constructorFor, readSchema } from "./construct";
import { inputKeysOf } from "./diff";
import { EngineLog } from "./engine-log";
import { storedKey } from "./packing";
import { decode, encode } from "./wire";

interface ResourceRequest {
  getUrn?(): string;
  getTimeout?(): number;
}

const { Kind } = pb.PropertyDiff;

function diffResponse({ changes, replace, deleteBeforeReplace }: ResourceDiff): pb.DiffResponse {
  const kinds = replace
    ? { add: Kind.ADD_REPLACE, delete: Kind.DELETE_REPLACE, update: Kind.UPDATE_REPLACE }
    : { add: Kind.ADD, delete: Kind.DELETE, update: Kind.UPDATE };
  const stored = changes.map(([path, change]) => [path.replace(/^\w+/, storedKey), change] as const);
  const keys = inputKeysOf(stored.map(([path]) => path));
  const { DIFF_NONE, DIFF_SOME } = pb.DiffResponse.DiffChanges;
  const response = new pb.DiffResponse()
    .setChanges(changes.length > 0 ? DIFF_SOME : DIFF_NONE)
    .setDiffsList(keys)
    .setHasdetaileddiff(true);
  for (const [path, change] of stored)
    response.getDetaileddiffMap().set(path, new pb.PropertyDiff().setKind(kinds[change]).setInputdiff(true));
  return response.setReplacesList(replace ? keys : []).setDeletebeforereplace(deleteBeforeReplace);
}

/** gRPC's richer status, which is how the engine learns of a resource that exists although its Create failed. */
function initFailed(id: string, message: string, properties: Struct): Metadata {
  const { Status } = require("@pulumi/pulumi/proto/status_pb");
  const detail = new Any();
  const failure = new pb.ErrorResourceInitFailed().setId(id).setProperties(properties).setReasonsList([message]);
  detail.pack(failure.serializeBinary(), "pulumirpc.ErrorResourceInitFailed");
  const full = new Status().setCode(status.UNKNOWN).setMessage(message).setDetailsList([detail]);
  const metadata = new Metadata();
  metadata.set("grpc-status-details-bin", Buffer.from(full.serializeBinary()));
  return metadata;
}

function explain(error: unknown, signal: AbortSignal): string {
  if (error instanceof Failure) return error.message;
  if (!signal.aborted)
    return `This is a bug in Airlock. Please report it: ${error instanceof Error ? error.stack : error}`;
  const why = (signal.reason as Error).name === "TimeoutError" ? "stopped by its customTimeouts option" : "cancelled";
  return `${why}; a step that had started on a host runs to its end, and the next pulumi up goes on from there`;
}

/** Pulumi's provider protocol. Calls that are left out answer "unimplemented", which the engine expects. */
export function providerService(engineAddress: string, run: Run): UntypedServiceImplementation {
  const secrets = new Secrets();
  const log = new EngineLog(engineAddress, secrets);
  const adapter = new Adapter(run, secrets);
  const cancelled = new AbortController();
  setMaxListeners(0, cancelled.signal);
  const plain = (struct: Struct | undefined): Tree => decode(struct, secrets);
  const wire = (value: object): Struct => encode(value, secrets);
  /** By URN. An `access` of which a preview knows a part goes to the engine as wholly unknown, and comes back so. */
  const checked = new Map<string, unknown>();
  const wanted = (urn: string, struct: Struct | undefined): Tree => {
    const inputs = plain(struct);
    return isUnknown(inputs.access) && checked.has(urn) ? { ...inputs, access: checked.get(urn) } : inputs;
  };
  const stored = (id: string, inputs?: Struct, outputs?: Struct): StoredResource => ({
    id,
    inputs: plain(inputs),
    outputs: plain(outputs),
  });

  function unary<Q>(
    handle: (request: Q, progress: Progress) => Promise<unknown> | unknown,
  ): handleUnaryCall<Q, unknown> {
    return async ({ request }, reply) => {
      const urn = (request as ResourceRequest).getUrn?.() ?? "";
      const seconds = (request as ResourceRequest).getTimeout?.();
      const signal = seconds
        ? AbortSignal.any([cancelled.signal, AbortSignal.timeout(seconds * 1000)])
        : cancelled.signal;
      try {
        const response = await handle(request, log.progress(urn, signal));
        await log.finish(urn);
        reply(null, response);
      } catch (error) {
        const partial = error instanceof PartialFailure ? error : undefined;
        const details = log.clean(explain(partial?.cause ?? error, signal));
        const failure: Partial<StatusObject> = { code: status.UNKNOWN, details };
        if (partial) failure.metadata = initFailed(partial.id, details, wire({}));
        await log.finish(urn);
        reply(failure);
      }
    };
  }

  async function invoke(token: string, args: Tree, progress: Progress): Promise<object> {
    if (!Object.values<string>(FUNCTIONS).includes(token)) throw new Failure(`Airlock has no function ${token}`);
    if (hasUnknown(args)) return {};
    if (token === FUNCTIONS.summarize) return adapter.summarize(progress).then(() => ({}));
    if (token === FUNCTIONS.announce) return { refusal: run.roster.announce(args as unknown as Announcement) };
    const isLive = adapter.inspector.isLive(args.live);
    if (token === FUNCTIONS.order) return isLive ? { names: await orderOfTurns(args.hosts as Host[], run) } : {};
    for (const host of args.hosts as Host[]) {
      run.roster.announceHost(host);
      // Check is serial, so every survey starts here, and whoever needs one later reports its failure.
      if (isLive) run.survey(host).catch(() => {});
    }
    return {};
  }

  return {
    getPluginInfo: unary(() => new PluginInfo().setVersion(VERSION)),
    getSchema: unary(() => new pb.GetSchemaResponse().setSchema(readSchema())),
    construct: unary(constructorFor(engineAddress)),
    checkConfig: unary((request: pb.CheckRequest) => new pb.CheckResponse().setInputs(request.getNews())),
    // The configuration holds nothing about a cluster, so no change to it may replace one.
    diffConfig: unary(() => new pb.DiffResponse().setChanges(pb.DiffResponse.DiffChanges.DIFF_NONE)),

    configure: unary((request: pb.ConfigureRequest) => {
      if (!request.getSendsOldInputsToDelete())
        throw new Failure("this Pulumi CLI is too old for Airlock", undefined, "use 3.125 or later");
      return new pb.ConfigureResponse()
        .setAcceptsecrets(true)
        .setAcceptresources(true)
        .setAcceptoutputs(true)
        .setSupportspreview(true);
    }),

    cancel: unary(() => {
      cancelled.abort();
      return new Empty();
    }),

    invoke: unary(async (request: pb.InvokeRequest, progress) => {
      const result = await invoke(request.getTok(), plain(request.getArgs()), progress);
      return new pb.InvokeResponse().setReturn(wire(result));
    }),

    check: unary(async (request: pb.CheckRequest, progress) => {
      const urn = request.getUrn();
      const inputs = await adapter.check(urn, plain(request.getOlds()), plain(request.getNews()), progress);
      if (hasUnknown(inputs.access)) checked.set(urn, inputs.access);
      return new pb.CheckResponse().setInputs(wire(inputs));
    }),

    diff: unary(async (request: pb.DiffRequest, progress) => {
      const old = stored(request.getId(), request.getOldInputs(), request.getOlds());
      const inputs = wanted(request.getUrn(), request.getNews());
      return diffResponse(await adapter.diff(request.getUrn(), old, inputs, request.getIgnorechangesList(), progress));
    }),

    create: unary(async (request: pb.CreateRequest, progress) => {
      const [urn, inputs] = [request.getUrn(), wanted(request.getUrn(), request.getProperties())];
      if (request.getPreview()) return new pb.CreateResponse().setProperties(wire(adapter.predict(urn, inputs)));
      const { id, outputs } = await adapter.converge(urn, inputs, progress);
      return new pb.CreateResponse().setId(id).setProperties(wire(outputs));
    }),

    update: unary(async (request: pb.UpdateRequest, progress) => {
      const [urn, inputs] = [request.getUrn(), wanted(request.getUrn(), request.getNews())];
      const old = stored(request.getId(), request.getOldInputs(), request.getOlds());
      const outputs = request.getPreview()
        ? adapter.predict(urn, inputs, old)
        : (await adapter.converge(urn, inputs, progress, old)).outputs;
      return new pb.UpdateResponse().setProperties(wire(outputs));
    }),

    read: unary(async (request: pb.ReadRequest, progress) => {
      const old = stored(request.getId(), request.getInputs(), request.getProperties());
      const { id, inputs } = await adapter.read(request.getUrn(), old, progress);
      return new pb.ReadResponse().setId(id).setInputs(wire(inputs)).setProperties(request.getProperties());
    }),

    delete: unary(async (request: pb.DeleteRequest, progress) => {
      const old = stored(request.getId(), request.getOldInputs(), request.getProperties());
      await adapter.remove(request.getUrn(), old, progress);
      return new Empty();
    }),
  };
}
