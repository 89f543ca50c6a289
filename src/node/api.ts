import { type Script, sh } from "../render/shell";
import { Failure, messageOf } from "../spec/failure";
import { type Connection, lastLines, type Result } from "../ssh/connection";
import { type KubeObject, kubectl, type NodeObject } from "./kubectl";
import { type Progress, waitUntilClear } from "./progress";

const REQUEST_SECONDS = 15;
const START_SECONDS = 90;

/** The cluster's API, through kubectl on a control plane, so that the operator needs no route but SSH. */
export class Api {
  readonly kubectl: Script;

  constructor(readonly connection: Connection) {
    this.kubectl = kubectl(connection.host.address, REQUEST_SECONDS);
  }

  /** Any control plane that is ready to serve. */
  static async find(controlPlanes: Connection[]): Promise<Api> {
    const probe = async (connection: Connection): Promise<Api> => {
      const { code, stderr } = await connection.attempt(sh`${kubectl(connection.host.address, 5)} get --raw /readyz`);
      if (code === 0) return new Api(connection);
      throw new Failure(`${connection.name}: ${lastLines(stderr, 1)}`);
    };
    try {
      return await Promise.any(controlPlanes.map(probe));
    } catch (error) {
      const reasons =
        (error as AggregateError).errors.map(messageOf).join("\n") || "the spec lists no other control plane";
      throw new Failure("no control plane answers", reasons, "bring a control plane back, then run pulumi up again");
    }
  }

  /** Like `find`, with time for a control plane that is starting. */
  static async await(controlPlanes: Connection[], progress: Progress): Promise<Api> {
    let api: Api | undefined;
    await waitUntilClear(progress, controlPlanes.length > 0 ? START_SECONDS : 0, async () => {
      api = await Api.find(controlPlanes).catch(() => undefined);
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

  /** `name` is `kind/name`, in `kube-system` if the kind has namespaces. */
  async get<T extends KubeObject>(name: string): Promise<T | undefined> {
    const text = await this.run(`read ${name}`, ["get", name, "--ignore-not-found", "-o", "json"]);
    return text.trim() ? (JSON.parse(text) as T) : undefined;
  }

  async list<T extends KubeObject>(path: string): Promise<T[]> {
    return (JSON.parse(await this.run(`read ${path}`, ["get", "--raw", path])) as { items: T[] }).items;
  }

  nodes(): Promise<NodeObject[]> {
    return this.list("/api/v1/nodes");
  }
}
