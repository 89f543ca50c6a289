import { Failure, lastLines, messageOf, type Progress, type Script, sh, waitUntilClear } from "../base";
import { isRetryable } from "../ssh/host";
import type { Result, Shell } from "../ssh/shell";
import type { KubeClient } from "./client";
import { DirectApi } from "./direct-api";
import { type KubeObject, kubectl, NODES, type NodeObject, pathOf } from "./objects";

const REQUEST_SECONDS = 15;
const START_SECONDS = 90;

/** A way to the API: through a control plane, or at the endpoint for a pool in another stack. */
export type ApiRoute = Shell | DirectApi;
export type ApiOf<D extends ApiRoute> = D extends Shell ? Api : DirectApi;

const askReady = (controlPlane: Shell): Promise<Result> =>
  controlPlane.attempt(sh`${kubectl(controlPlane.host.address, 5)} get --raw /readyz`);

/** Whether a control plane's own API server is ready. */
export const answersReady = async (controlPlane: Shell): Promise<boolean> => (await askReady(controlPlane)).code === 0;

export const shellsAmong = (routes: ApiRoute[]): Shell[] =>
  routes.filter((each): each is Shell => !(each instanceof DirectApi));

/** The cluster's API, through kubectl on a control plane, so that the operator needs no route but SSH. */
export class Api implements KubeClient {
  readonly kubectl: Script;

  constructor(readonly connection: Shell) {
    this.kubectl = kubectl(connection.host.address, REQUEST_SECONDS);
  }

  /** Any control plane that is ready to serve. */
  static async find<D extends ApiRoute>(controlPlanes: D[]): Promise<ApiOf<D>> {
    const [first] = controlPlanes;
    if (first instanceof DirectApi) return (await first.requireReady()) as ApiOf<D>;
    const probe = async (connection: Shell): Promise<Api> => {
      const { code, stderr } = await askReady(connection);
      if (code === 0) return new Api(connection);
      throw new Failure(`${connection.name}: ${lastLines(stderr, 1)}`);
    };
    try {
      return (await Promise.any((controlPlanes as Shell[]).map(probe))) as ApiOf<D>;
    } catch (error) {
      const { errors } = error as AggregateError;
      // A refused login is no fault of the control planes, and has its own fix.
      if (errors.length > 0 && !errors.some(isRetryable)) throw errors[0];
      const reasons = errors.map(messageOf).join("\n") || "the spec lists no other control plane";
      throw new Failure("no control plane answers", reasons, "bring a control plane back, then run pulumi up again");
    }
  }

  /** Like `find`, with time for a control plane that is starting. */
  static async await<D extends ApiRoute>(controlPlanes: D[], progress: Progress): Promise<ApiOf<D>> {
    let api: ApiOf<D> | undefined;
    const seconds = Math.max(START_SECONDS, progress.startTimeout ?? 0);
    await waitUntilClear(progress, controlPlanes.length > 0 ? seconds : 0, async () => {
      api = await Api.find(controlPlanes).catch((error) => (isRetryable(error) ? undefined : Promise.reject(error)));
      return api ? undefined : "no control plane answers";
    });
    return api ?? Api.find(controlPlanes);
  }

  attempt(args: string[], input?: string): Promise<Result> {
    return this.connection.attempt(sh`${this.kubectl} ${args}`, { input });
  }

  run(action: string, args: string[], input?: string): Promise<string> {
    return this.connection.run(action, sh`${this.kubectl} ${args}`, { input });
  }

  get<T extends KubeObject>(name: string): Promise<T | undefined> {
    return this.read(pathOf(name));
  }

  async list<T extends KubeObject>(path: string): Promise<T[]> {
    return (JSON.parse(await this.run(`read ${path}`, ["get", "--raw", path])) as { items: T[] }).items;
  }

  nodes(): Promise<NodeObject[]> {
    return this.list(NODES);
  }

  async read<T>(path: string): Promise<T | undefined> {
    const { code, stdout, stderr } = await this.attempt(["get", "--raw", path]);
    if (code === 0) return JSON.parse(stdout) as T;
    if (stderr.includes("(NotFound)")) return undefined;
    throw new Failure(
      `${this.connection.name}: cannot read ${path}`,
      lastLines(stderr, 3),
      "run pulumi up again once the API answers",
    );
  }

  write(verb: "create" | "replace", path: string, object: object): Promise<string | undefined> {
    return this.refusalOf([verb, "--validate=false", "--raw", path, "-f", "-"], object);
  }

  patchNode(name: string, patch: object): Promise<string | undefined> {
    return this.refusalOf(["patch", `node/${name}`, "--type", "merge", "--patch-file", "/dev/stdin"], patch);
  }

  async remove(path: string): Promise<void> {
    const refusal = await this.refusalOf(["delete", "--raw", path]);
    if (refusal && !refusal.includes("(NotFound)"))
      throw new Failure(`${this.connection.name}: cannot delete ${path}`, refusal);
  }

  private async refusalOf(args: string[], input?: object): Promise<string | undefined> {
    const { code, stderr } = await this.attempt(args, input && JSON.stringify(input));
    return code === 0 ? undefined : lastLines(stderr, 1) || `kubectl exited with ${code}`;
  }
}
